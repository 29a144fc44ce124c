import tqdm.auto
import tqdm.notebook

from workbench.support import progress


def test_a_notebook_bar_names_the_button_and_does_not_stay_behind_in_red(monkeypatch):
    shown = []

    def notebook_bar(**options):
        bar = tqdm.notebook.tqdm(**options)
        shown.append(bar.container)
        return bar

    monkeypatch.setattr(tqdm.auto, "tqdm", notebook_bar)
    monkeypatch.setattr(progress, "in_notebook", lambda: True)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    with progress.progress_bar("dot") as advance_to:
        advance_to(0.96)
        (box,) = shown
        assert {"interrupt", "button"} <= set(box.children[-1].value.split())
    assert box.children[1].bar_style != "danger"
    assert box.comm is None
