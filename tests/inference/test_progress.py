from types import SimpleNamespace

from bt.cli import set_up_output
from bt.pipeline import inference


def test_a_log_files_time_left_ignores_the_loading(monkeypatch, capsys):
    set_up_output()
    # Five minutes to load, and then a prompt a second.
    clock = iter([0, 300, 310, 320, 340])
    monkeypatch.setattr(inference, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with inference.progress(100) as tick:
        for done in (10, 10, 10, 20):
            tick(done)
    assert capsys.readouterr().err.splitlines() == [
        "  20 of 100 prompts, 0:01:20 left",
        "  50 of 100 prompts, 0:00:50 left",
    ]
