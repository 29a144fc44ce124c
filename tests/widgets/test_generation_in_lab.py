from playwright.sync_api import expect

WRITE = """
import workbench as wb

gen = wb.example("writer").generate("Why did the snail hide a hat at the zoo?", max_tokens=17)
view = gen.show()
view
"""


def test_a_click_on_a_token_puts_the_debugger_at_its_step(lab):
    notebook = lab.run([WRITE], width=1280, height=720)
    view = notebook.output(0)
    tokens, odds = view.locator(".wb-token"), view.locator(".wb-odds")
    expect(view.locator(".wb-tokens .wb-text")).to_contain_text("the zoo? Because the hat")

    tokens.nth(13).hover()
    expect(odds.locator(".wb-chosen code")).to_have_text("h")
    expect(odds.locator(".wb-rival")).to_have_count(5)

    tokens.nth(13).click()
    expect(tokens.nth(13)).to_have_attribute("aria-pressed", "true")
    notebook.wait_until("view.debugger['position_ids'].item() == 40 + 12")
    expect(view.locator("[data-role=output]")).to_contain_text("float32[1,4,1,53]")

    notebook.page.keyboard.press("ArrowLeft")
    expect(view.locator("[data-role=output]")).to_contain_text("float32[1,4,1,52]")
    output = view.locator("[data-role=output]")
    expect(output.locator(".wb-row-labels span")).to_have_text([f"head {n}" for n in range(4)])
    expect(output.locator(".wb-column-labels span")).to_have_count(52 // 2)
    expect(output.locator(".wb-column-labels")).to_have_css("text-orientation", "upright")
    assert notebook.errors == []
