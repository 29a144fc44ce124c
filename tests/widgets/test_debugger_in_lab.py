from playwright.sync_api import expect

SMALL = '''
import workbench as wb
dbg = wb.parse("""g (float[2,2] x) => (y) <float[2,2] w = {5, 6, 7, 8}> {
    [product] p = MatMul(x, w)
    [root] r = Sqrt(p)
    [negate] n = Neg(r)
    [last] y = Add(n, x)
}""").debug([[1, 2], [3, -4]])
dbg.show(height=420)
'''
LARGER = """
model = wb.example("transformer")
long = model.debug(model.sample_inputs())
long.show(height=420)
"""


def test_stepping_breakpoints_scrubbing_and_the_inspector(lab):
    notebook = lab.run([SMALL, LARGER])
    view, keyboard = notebook.output(0), notebook.page.keyboard
    counter, heading = view.locator(".wb-counter"), view.locator(".wb-tensors-heading")
    output = view.locator(".wb-tensor[data-role=output]")

    output.get_by_role("button", name="22", exact=True).click()
    expect(view.locator(".wb-sum")).to_have_text("p[0,1] = 1 × 6 + 2 × 8 = 22")
    expect(view.locator(".wb-tensor[data-role=weight] .wb-marked")).to_have_text(["6", "8"])

    keyboard.press("ArrowRight")
    expect(output.locator("[data-figure=NaN]")).to_contain_text("2")
    expect(view.locator(".wb-current")).to_contain_text("Sqrt")
    view.get_by_role("button", name="Step").click()
    expect(counter).to_contain_text("Step 2 of 4")
    view.get_by_role("button", name="Back").click(click_count=2)
    expect(counter).to_contain_text("Step 0 of 4")

    view.locator(".wb-box", has_text="Neg").click()
    expect(view.get_by_role("button", name="Run to")).to_be_enabled()
    keyboard.press("b")
    expect(view.locator(".wb-chip")).to_contain_text("negate")
    view.get_by_role("button", name="Continue").click()
    expect(heading).to_contain_text("Breakpoint")
    assert notebook.evaluate("dbg.position, dbg.next_node.name") == "(2, 'negate')"
    view.get_by_role("button", name="Play").click()
    expect(heading).to_contain_text("ended")

    view = notebook.output(1)
    view.get_by_role("slider", name="Step").evaluate(
        """slider => {
            for (let move = 0; move <= 600; move++) {
                slider.value = move === 600 ? 41 : (move * 7) % 70;
                slider.dispatchEvent(new Event("input"));
            }
        }"""
    )
    notebook.wait_until("long.position == 41")
    expect(view.locator(".wb-counter")).to_contain_text("Step 41 of")

    notebook.evaluate("long.restart()\nwhile long.next_node.op_type != 'Softmax': long.step()")
    expect(view.locator(".wb-tensors-heading")).to_contain_text("Softmax")
    attention = view.locator(".wb-tensor[data-role=output]")
    attention.get_by_role("slider", name="Index on axis 1").fill("1")
    attention.locator(".wb-map").click(position={"x": 2, "y": 2})
    expect(view.locator(".wb-sum")).to_contain_text("[0,1,0,0] = exp(")
    assert notebook.errors == []
