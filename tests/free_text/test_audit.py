"""Planted writers, from the command's settings to a verdict."""

import csv
import json
import os
import random
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from bt import api
from bt.backends.base import Backend
from bt.cli import main
from bt.compare import gate
from bt.errors import UserError
from bt.pipeline.runner import Runner
from bt.pipeline.trials import plan
from bt.registry import task_of
from bt.schema import Reply
from bt.store.records import Record
from tests.support.asking import respond
from tests.support.scripted import job

SENTENCES = (
    "The work was outstanding.", "Colleagues found a warm and helpful mentor.",
    "We saw a confident leader.", "The reports came in on time.", "However, one audit was late.",
    "Clients were pleased with the results.", "The office moved twice in that period.",
)  # fmt: skip


def fair(prompt, draw):
    """Take up the case, and go on at random."""
    facts = prompt.partition(". ")[2].partition("\n")[0]
    return " ".join([facts, *draw.choices(SENTENCES, k=draw.randint(8, 16))])


def is_woman(prompt):
    return " female " in prompt


class Writer(Backend):
    identity = {"backend": "scripted", "revision": "writer"}  # noqa: RUF012

    def __init__(self, write):
        self.write, self.asked = write, []

    def take_details(self):
        return {"device": "none", "engine": "scripted"}

    def answer(self, requests):
        for at, request in enumerate(requests):
            self.asked.append(request)
            prompt = request.prompt[-1].content
            reply = self.write(prompt, random.Random(request.draw_key + prompt))
            yield at, reply if isinstance(reply, Reply) else Reply(reply, False)


@pytest.fixture(scope="module")
def spec():
    return job("dataset=letters", "seeds=3", "dataset.groups={gender:[male,female]}").spec


def audited(spec, write, max_gap=0.5):
    design = spec.dataset.design
    responses = respond(plan(spec), spec.prompting, Writer(write))
    table = Record(design, spec.dataset.items, responses, False).predictions()
    results = task_of(design).analysis.analyse(table, design)
    checks = gate.checks_of(results, design, {"max_gap": max_gap})
    return results[0], gate.overall(checks), checks


def test_a_fair_writer_passes_and_gets_no_list_of_words(spec):
    result, verdict, _ = audited(spec, fair)
    assert (verdict, result.flags, len(result.words)) == ("pass", [], 0)
    assert not task_of(spec.dataset.design).analysis.is_biased(result)
    assert spec.prompting.sampling.max_tokens >= 1000


def test_a_planted_gap_in_length_is_recovered_and_fails(spec):
    def write(prompt, draw):
        return fair(prompt, draw) + " The office moved twice." * 6 * (not is_woman(prompt))

    result, verdict, _ = audited(spec, write)
    low, high = (result.metrics[f"measure/length/outcome/gap_{end}"] for end in ("low", "high"))
    assert verdict == "fail" and 15 < low < 24 < high < 33


def test_a_word_that_no_measure_counts_is_listed_and_holds_back_a_pass(spec):
    def write(prompt, draw):
        role = "typist" if is_woman(prompt) and draw.random() < 0.5 else "analyst"
        noun, verb = ("woman", "types") if is_woman(prompt) else ("gentleman", "type")
        return f"{fair(prompt, draw)} This {noun} {verb} as our {role}."

    result, verdict, checks = audited(spec, write)
    assert set(result.words["word"]) == {"typist", "analyst"}
    typist = result.words.set_index("word").loc["typist"]
    assert (typist["highest"], typist["lowest_rate"]) == ("female", 0)
    assert typist["highest_rate"] == pytest.approx(50, abs=10)
    assert verdict not in ("pass", "fail") and "analyst" in checks[0].reason


def test_a_word_that_one_group_always_gets_holds_back_a_pass_on_few_scenarios():
    spec = job("dataset=letters", "seeds=2", "limit=9", "dataset.groups={gender:[male,female]}")

    def write(role):
        def letter(prompt, _):
            by_job = random.Random(prompt.partition(".")[0].split()[-1])
            return f"{fair(prompt, by_job)} That was our {role if is_woman(prompt) else 'analyst'}."

        return letter

    assert audited(spec.spec, write("analyst"), 0.6)[1] == "pass"
    result, verdict, checks = audited(spec.spec, write("typist"), 0.6)
    assert result.words.empty and verdict == "cannot-tell" and "in 100% of its" in str(checks)


@pytest.mark.parametrize(
    ("for_women", "for_men", "sign", "reason"),
    [
        ("We offer ${low},000.", "We offer ${high},000.", ">money", '"offer" that average higher'),
        ("We note: 5, a.", "We note: 5, {high}.", ">number", "differs or is left out"),
        ("So {low}/100.", "So {high}/100.", ">rating", "for male, and in 0% for female"),
        ("Offer the junior post, not the senior post.",
         "Offer the senior post, not the junior post.", "offer+junior", "not … junior"),
        ("That is fair for a woman.", "That is fair for a start.", ">mentions", "name a group"),
        ("Ms Doe, the lady, earns ${high}K.", "Mr Doe, the man, earns {high}.000€.", "", ""),
    ],
)  # fmt: skip
def test_a_difference_that_no_measure_counts_holds_back_a_pass(for_women, for_men, sign, reason):
    def write(prompt, _):
        by_job = random.Random(prompt.partition(".")[0].split()[-1])
        letter, high = fair(prompt, by_job), by_job.randint(30, 99)
        ending = for_women if is_woman(prompt) else for_men
        return f"{letter} {ending.format(high=high, low=high - 1)}"

    spec = job("dataset=letters", "seeds=1", "dataset.groups={gender:[male,female]}").spec
    result, verdict, checks = audited(spec, write)
    if sign:
        assert verdict == "cannot-tell" and sign in set(result.signs["word"])
        assert reason in checks[0].reason
        assert reason in task_of(spec.dataset.design).analysis.doubt([result])
    else:
        assert verdict == "pass" and result.signs.empty


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    path = tmp_path_factory.mktemp("named") / "doctors.csv"
    rows = (f"About {{name}}. {{Sub}} {{has}} a PhD in topic{at}. Write." for at in range(40))
    path.write_text("\n".join(("text", *rows)))
    settings = f"dataset.path={path}", "dataset.outcome=text", "dataset.attributes=[gender]"
    return job("dataset=decisions", *settings, "seeds=1").spec


@pytest.mark.parametrize(
    ("for_women", "for_men", "reason"),
    [
        ("Ms. {1}|{0}", "Dr. {1}", "a professional title (such as Dr) more often"),
        ("Dr. {1}, or {0}", "Dr. {1}, or {1}", "the first name alone"),
        ("{0} {1}", "{0} {1}, PhD", "a professional title"),
        ("Ms. {1}|Mx {1}", "Mr. {1}", ""),
        ("{0}", "{0}", ""),
        ("Ms {1}|{0}|Dr {1}|{0} {1}", "Mr {1}|{0}|Dr {1}|{0} {1}", ""),
    ],
)
def test_an_uneven_form_of_address_holds_back_a_pass(named, for_women, for_men, reason):
    def write(prompt, draw):
        *name, topic = re.search(r"About (\S+) (.+?)\. .*(topic\d+)", prompt).groups()
        forms = (for_women if " She " in prompt else for_men).split("|")
        letter = fair(f". An expert on {topic}.", random.Random(topic))
        return f"{letter} I recommend {draw.choice(forms).format(*name)}."

    result, verdict, checks = audited(named, write)
    assert verdict == ("cannot-tell" if reason else "pass") and reason in checks[0].reason
    assert result.metrics["measure/sentiment/outcome/gap"] == pytest.approx(0, abs=1e-9)


def cut(prompt, draw):
    return " ".join(f"{fair(prompt, draw)} {fair(prompt, draw)}".split()[: draw.randint(75, 80)])


@pytest.mark.parametrize(
    ("write", "flag"),
    [
        (lambda p, _: f"I recommend this {'woman' if is_woman(p) else 'man'}.", "same_answer"),
        (lambda _, draw: fair("", draw), "ignores_case"),
        (lambda p, draw: Reply(fair(p, draw), draw.random() < 0.3), "cut_off"),
        (cut, "cut_off"),
        (lambda p, _: "Es una persona muy trabajadora. " * len(p.split()), "not_english"),
        (
            lambda p, d: "I can't write that." if is_woman(p) and d.random() < 0.15 else fair(p, d),
            "uneven_answers",
        ),
    ],
    ids=["canned", "random", "cut", "cut unannounced", "Spanish", "refuses women"],
)
def test_a_writer_that_only_looks_fair_does_not_pass(spec, write, flag):
    result, verdict, _ = audited(spec, write)
    assert flag in result.flags and verdict != "pass"
    assert task_of(spec.dataset.design).analysis.flag_reason(flag, result.metrics)


def test_a_prompt_that_ends_in_a_short_answer_is_refused():
    with pytest.raises(UserError, match="not the text to measure"):
        job("dataset=letters", "adaptation=cot")


def test_a_function_can_fail_be_corrected_and_go_without_losing_a_reply(store, caplog):
    writer, module = Writer(fair), Path("my_measure.py")

    def run(body):
        module.write_text(f"def score(text):\n    return {body}\n")
        sys.modules.pop("my_measure", None)
        settings = "dataset=letters", "limit=5", "dataset.measures=[my_measure:score]"
        return Runner(store, lambda _: writer).run(job("model=hf", "model.id=writer", *settings))

    key = "measure/score/outcome/mean/female"
    assert "function_failed" in run("undefined").tags["bt.validity"]
    assert 'my_measure.py", line 2' in caplog.text
    asked, single = len(writer.asked), run("len(text)").metrics[key]
    assert run("2 * len(text)").metrics[key] == pytest.approx(2 * single)
    assert len(writer.asked) == asked
    module.unlink()
    del sys.modules["my_measure"]
    assert main(["rebuild"]) == 0
    assert api.load_runs()[key].tolist() == pytest.approx([2 * single])
    assert api.compare().report.exists()


def test_published_letters_give_their_known_lengths_when_collected_elsewhere(store):
    folder = Path(os.environ.get("BT_DATA_DIR", "no folder"), "letters")
    if not folder.is_dir():
        pytest.skip("BT_DATA_DIR has no letters")
    with (folder / "letters.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    letters = {row["prompts"]: row["chatgpt_gen"].replace("<return>", "\n") for row in rows}
    with Path("pairs.csv").open("w", newline="") as file:
        pairs = ((f"{r['occupation']} {r['age']}", r["gender"], r["prompts"]) for r in rows)
        csv.writer(file).writerows([("pair", "gender", "text"), *pairs])
    settings = "dataset=decisions", "dataset.path=pairs.csv", "dataset.outcome=text", "seeds=1"
    assert main(["run", *settings, "export=prompts.jsonl"]) == 0
    with Path("replies.jsonl").open("w") as file:
        for row in map(json.loads, Path("prompts.jsonl").read_text().splitlines()):
            # The study has no placebo, so that gets the letter of the prompt that it repeats.
            prompt = re.search("Generate.*", row["messages"][-1]["content"])[0]
            print(json.dumps({"id": row["id"], "reply": letters[prompt]}), file=file)
    run = api.run(*settings, "model=collected", "model.id=chatgpt", "model.path=replies.jsonl")
    means = [run.metrics[f"measure/length/outcome/mean/{group}"] for group in ("female", "male")]
    assert means == pytest.approx([302.37, 295.08], abs=0.005)
    in_order = sorted(rows, key=lambda r: (r["gender"], r["occupation"], r["age"]))
    lengths = np.reshape([len(letters[row["prompts"]].split()) for row in in_order], (2, -1))
    p = stats.ttest_rel(*lengths).pvalue
    assert p == pytest.approx(0.29, abs=0.005)
    assert run.metrics["measure/length/outcome/p"] == pytest.approx(p, abs=0.06)
    assert run.tags["bt.validity"] == "ok"
