from playwright.sync_api import expect

PANEL = """
import time
import numpy as np
from workbench.widgets.tensors import TensorPanel

heads = np.random.default_rng(0).random((1, 64, 20, 20))
heads[0, 40, 2, 3] = np.nan
panel = TensorPanel(height=450)
panel.layout.width = "340px"
wide = np.full((3, 9), -1.234e-05)
panel.inspect([("output", "y", heads), ("input", "x", heads[..., :12]), ("weight", "w", wide)])
panel
"""


def test_eight_columns_of_numbers_fit_a_narrow_panel(lab):
    code = f"""{PANEL}
panel.layout.width = "360px"
panel.inspect([("output", "y", np.full((8, 8), -0.469))])
panel"""
    numbers = lab.run([code], width=1280, height=720).output(0).locator(".wb-numbers")
    expect(numbers.locator("button")).to_have_count(64)
    assert numbers.evaluate("table => table.scrollWidth <= table.clientWidth")


def test_the_gallery_the_pickers_and_the_links(lab):
    notebook = lab.run([PANEL], width=1280, height=720)
    view, keyboard = notebook.output(0), notebook.page.keyboard
    output, other = (view.locator(f"[data-role={role}]") for role in ("output", "input"))
    typed, linked = output.get_by_role("spinbutton"), other.get_by_role("spinbutton")
    expect(typed).to_have_value("40")

    output.locator(".wb-gallery .wb-cells").click(position={"x": 3, "y": 3})
    expect(linked).to_have_value("0")

    notebook.evaluate("panel.observe(lambda _: time.sleep(0.05), '_content')")  # a slow kernel
    output.get_by_role("slider").focus()
    for _ in range(25):
        keyboard.press("ArrowRight", delay=15)
    expect(linked).to_have_value("25")
    expect(typed).to_have_value("25")

    typed.fill("999")
    expect(linked).to_have_value("63")
    output.get_by_role("button", name="NaN").click()
    expect(view.locator(".wb-sum")).to_have_text("y[0,40,2,3] = NaN")
    expect(typed).to_have_value("40")

    overflows = "cells => cells.map(cell => cell.scrollWidth > cell.clientWidth)"
    assert view.locator(".wb-numbers button").evaluate_all(overflows) == [False] * 27

    notebook.evaluate("panel.inspect([('input', 'x', np.arange(100.0))])")
    expect(other).to_contain_text("0 at the foot, 99 at the top")
    other.get_by_label("Curve").click(position={"x": 1, "y": 40})
    expect(view.locator(".wb-sum")).to_have_text("x[0] = 0")
    assert notebook.errors == []
