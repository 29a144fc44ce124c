from workbench.support.waiting import compiling, waits_told_to


def test_a_log_keeps_the_line_and_a_terminal_loses_it(capsys, monkeypatch):
    line = "workbench: Compiling the loop 'sum' for this processor…"
    with compiling("sum"):
        pass
    assert capsys.readouterr() == ("", f"{line}\n")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with compiling("sum"):
        assert capsys.readouterr().err == f"{line}\r"
    assert capsys.readouterr().err == " " * len(line) + "\r"


def test_a_listener_is_told_in_place_of_standard_error(capsys):
    told = []
    with waits_told_to(told.append), compiling("sum"):
        assert told == ["Compiling the loop 'sum' for this processor…"]
    assert (told[1:], capsys.readouterr().err) == ([""], "")
