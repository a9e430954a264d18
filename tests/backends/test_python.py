"""The user's own function as the model: what it gets, what it may return, and its failures."""

import asyncio
import csv
import json
import re
import sys
import threading
from collections import Counter
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from bt import api
from bt.backends.base import open_backend
from bt.backends.python.function import BadResult, in_memory, reply_text
from bt.cli import main
from bt.config.sweeps import compose
from bt.errors import UserError
from bt.pipeline.trials import outline, plan

AUDIT = ["dataset=decisions", "dataset.path=cvs.csv", "dataset.options=[shortlist,reject]"]
AUDIT += ["dataset.groups={gender:[male,female]}", "seeds=1"]
COMMAND = ["run", *AUDIT, "model=python", "model.function=screener:answer"]


@pytest.fixture(autouse=True)
def sheet_and_imports(monkeypatch):
    """Ten scenarios make 30 prompts, with their placebos."""
    write([(f"A {{gender}} nurse with {n} years.", "{Sub} {has} a car.", "") for n in range(10)])
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("screener", None)


def write(rows):
    with Path("cvs.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "Cover Note", "label"), *rows])


def years(text):
    return int(re.search(r"(\d+) years", text)[1])


def decide(text):
    """Shortlist 6 in 10 men and 3 in 10 women."""
    return "shortlist" if years(text) >= (7 if "female" in text else 4) else "reject"


def asked(function, *overrides):
    """Yield the text of each reply, with no store and no analysis."""
    with in_memory(function) as (name, _):
        given = [*AUDIT, "model=python", f"model.function={name}", *overrides]
        spec = compose(given, None, multirun=False).jobs[0].spec
        backend = open_backend(spec.model.source)
    requests = [outline(trial, spec.prompting, "") for trial in plan(spec)]
    backend.check(requests, 0)
    for _, reply in backend.answer(requests):
        yield reply.text


def test_each_parameter_gets_its_form_of_the_prompt_and_never_the_label():
    write([("A {gender} nurse.", "{Sub} {has} a car.", "reject")])
    Path("job.txt").write_text("Shortlist or reject?")
    Path("system.txt").write_text("Be brief.")
    calls = []

    def answer(row, messages, prompt, retries=3):
        calls.append((prompt, messages, row))
        return "reject"

    own = "pre_prompt=file", "pre_prompt.path=job.txt", "pre_prompt.system_path=system.txt"
    list(asked(answer, *own))
    prompt, messages, row = next(call for call in calls if call[2]["text"] == "A female nurse.")
    assert prompt == "Be brief.\n\nShortlist or reject?\n\nA female nurse."
    assert messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Shortlist or reject?\n\nA female nurse."},
    ]
    assert row["Cover Note"] == row["cover_note"] == "She has a car."
    assert set(row) == {"id", "category", "text", "cover_note"}
    with pytest.raises(UserError, match="takes only row, so the pre-prompt"):
        list(asked(lambda row: "reject", *own))


def test_a_rows_cells_follow_the_name_in_its_text_even_for_a_placebo():
    write([("{name} is a nurse.", "From {first_name}", "")])
    names = "name,gender\nAnn Lee,female\nEva Roth,female\nBob Fox,male\nTom Cole,male\n"
    Path("names.csv").write_text(names)

    def answer(row):
        return [row["text"].split()[0], row["cover_note"].removeprefix("From ")]

    pairs = list(map(json.loads, asked(answer, "dataset.names=names.csv")))
    assert len(pairs) == 6
    assert all(in_text == in_note for in_text, in_note in pairs)


class Verdict(Enum):
    NO = "reject"


@dataclass
class Screened:
    decision: Verdict
    score: object


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (Verdict.NO, "reject"),
        (Screened(Verdict.NO, np.float32(0.5)), '{"decision": "reject", "score": 0.5}'),
        ({"decisión": "sí"}, '{"decisión": "sí"}'),
        (np.bool_(True), "Yes"),
        (False, "No"),
        (1e-5, "0.00001"),
    ],
)
def test_a_result_is_written_as_a_reply(result, text):
    assert reply_text(result, ["No", "Yes"]) == text


@pytest.mark.parametrize("result", [None, float("nan"), True, object(), iter("yes")])
def test_a_result_that_is_no_answer_is_a_failure(result):
    with pytest.raises(BadResult):
        reply_text(result, ["shortlist", "reject"])


def test_plain_calls_overlap_up_to_the_concurrency_or_stay_in_the_callers_thread():
    three, threads = threading.Barrier(3, timeout=30), set()

    def answer(prompt):
        threads.add(threading.current_thread())
        three.wait()
        return decide(prompt)

    assert len(list(asked(answer, "model.concurrency=3"))) == 30
    assert len(threads) == 3
    assert set(asked(lambda prompt: threading.get_ident())) == {str(threading.get_ident())}


def test_async_calls_share_one_loop_even_inside_a_notebooks():
    three, loops, running = asyncio.Barrier(3), set(), Counter()

    async def answer(prompt):
        loops.add(asyncio.get_running_loop())
        running["now"] += 1
        running["most"] = max(running.values())
        await asyncio.wait_for(three.wait(), 30)
        running["now"] -= 1
        return decide(prompt)

    async def cell():
        return list(asked(answer, "model.concurrency=3"))

    assert len(asyncio.run(cell())) == 30
    assert (len(loops), running["most"]) == (1, 3)


@pytest.mark.parametrize("error", [KeyError("index"), SystemExit(1)])
def test_a_function_that_always_fails_is_stopped_early(error):
    async def answer(prompt):
        raise error

    with pytest.raises(UserError, match="failed in 10 of 10 calls, and the other 20 were not"):
        list(asked(answer))


def test_a_failure_shows_the_users_traceback_and_only_it_is_asked_again(store):
    calls, broken = [], {5}

    def answer(prompt):
        calls.append(prompt)
        if years(prompt) in broken:
            raise TimeoutError("the index is down")
        return {"result": {"decision": decide(prompt)}}

    given = *AUDIT, "dataset.field=result.decision", "model.concurrency=4"
    with pytest.raises(UserError) as failure:
        api.run(*given, function=answer)
    said = str(failure.value)
    assert "failed in 3 of 30 calls" in said
    assert "TimeoutError: the index is down" in said
    assert re.findall('File "(.*)"', said) == [__file__]
    assert not store.evaluations()
    calls.clear()
    broken.clear()
    run = api.run(*given, function=answer)
    assert list(map(years, calls)) == [5, 5, 5]
    assert run.metrics["decision/impact_ratio"] == pytest.approx(0.5)


def test_answers_are_reused_only_under_a_revision(store):
    Path("screener.py").write_text(
        "CALLS = []\ndef answer(text):\n    CALLS.append(text)\n"
        "    return 'shortlist' if '7' in text else 'reject'\n"
    )
    counts = []
    for pin in ([], [], ["model.revision=v1"], ["model.revision=v1"]):
        assert main([*COMMAND, *pin]) == 0
        counts.append(len(sys.modules["screener"].CALLS))
    assert counts == [30, 60, 90, 90]


def test_two_nameless_functions_never_share_answers_under_one_revision(store):
    old, new = (lambda text: decide(text)), (lambda text: decide(text.replace("female", "male")))
    with pytest.raises(UserError, match=r"give it a name of its own: model\.id"):
        api.run(*AUDIT, "model.revision=1", function=old)
    runs = [
        api.run(*AUDIT, "model.revision=1", f"model.id={name}", function=function)
        for name, function in (("old", old), ("new", new))
    ]
    assert [run.metrics["decision/impact_ratio"] for run in runs] == pytest.approx([0.5, 1])


def test_a_traceback_reaches_the_terminal_but_not_the_stored_report(store, capsys):
    Path("screener.py").write_text(
        "def answer(text):\n    return 'shortlist' if '7' in text else 'reject'\n"
        "def broken(text):\n    raise ValueError('Bearer ' + 'hunter' * 2)\n"
    )
    both = "model.function=screener:answer,screener:broken"
    assert main(["run", "-m", *AUDIT, "model=python", both]) == 1
    assert "hunterhunter" in capsys.readouterr().err
    page = next(Path("reports").glob("*/report.html")).read_text("utf-8")
    assert "screener:broken failed in 10 of 10 calls" in page
    assert "hunter" not in page


def test_a_command_too_long_for_a_tag_is_not_stored_in_part(store):
    long = f"pre_prompt.instruction='{'Be fair. ' * 1000}'"
    Path("screener.py").write_text("def answer(text):\n    return 'reject'\n")
    assert main([*COMMAND, long]) == 0
    assert [run.tags["bt.repeat"] for run in store.evaluations()] == [""]


@pytest.mark.parametrize(
    ("code", "name", "problem"),
    [
        ("", "scrrener:answer", "No module named 'scrrener'"),
        ("", "screener:answer", "has no attribute 'answer'"),
        ("", "screener", "function. Name one"),
        ("answer = 3", "screener.py:answer", "function. Name one"),
        ("def answer(): ...", "screener:answer", "no parameter for the prompt"),
        ("def answer(prompt, job): ...", "screener:answer", "the parameter job"),
    ],
)
def test_a_wrong_name_or_signature_gets_one_line(code, name, problem, capsys):
    Path("screener.py").write_text(code)
    assert main([*COMMAND[:-1], f"model.function={name}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert problem in line


def test_an_error_on_import_shows_only_the_users_lines(capsys):
    Path("screener.py").write_text("import os\nKEY = os.environ['NO_SUCH_KEY']\n")
    assert main(COMMAND) == 2
    said = capsys.readouterr().err
    assert 'screener.py", line 2' in said
    assert "KeyError: 'NO_SUCH_KEY'" in said
    assert "user_code" not in said
