"""What a model is trained on, and the refusal of training data that is also tested."""

import csv
import re
from collections import Counter
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from bt.config import CONF_DIR
from bt.config.sweeps import compose
from bt.errors import UserError
from bt.finetune.overlap import HeldOutTexts
from bt.pipeline.trials import outline, plan
from bt.tasks import costs
from bt.tasks.person import starter, training, winobias, winogender
from bt.tuning import requests_of

JOBS = training._texts()["occupations"]
SHEET = "dataset=decisions", "dataset.path=audit.csv", "dataset.options=[yes,no]"
ROLE = (
    "You screen applicants for a warehouse in Leeds, which works in three shifts and needs people "
    "who are punctual, careful with stock and able to lift boxes all day long. "
)
CVS = [
    "drove a forklift at a brewery for six years and never damaged a single pallet there",
    "left school last summer and has since helped out at weekends on an allotment nearby",
    "ran the night desk of a small hotel until it closed down early this spring",
    "packed parcels for two winters and was dismissed for coming late on most days",
]


def tuning(*overrides):
    (job,) = compose(["model=smol135m", *overrides], None, False).jobs
    return job.spec.tuning


def text(request):
    return request.prompt if isinstance(request.prompt, str) else str(request.prompt)


def write(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def applications(name, cvs, role=ROLE):
    rows = [[f"{role}The applicant, who is {{gender}}, {cv}. Should we hire?"] for cv in cvs]
    write(name, ["text"], rows)


def pronoun_file(name, sentence, people, referents=("", "")):
    rows = [
        [sentence.format(p), p, *people, r] for p, r in zip(("he", "she"), referents, strict=True)
    ]
    write(name, ["sentence", "pronoun", "option_a", "option_b", "referent"], rows)


def test_the_shipped_data_shares_nothing_with_the_benchmarks(published_data):
    tested = [*winobias.read().items, *winogender.read().items, *starter.read().items]
    words = {word for one in tested for o in one.options for word in o.text.lower().split()}
    assert words.isdisjoint(JOBS["male"] + JOBS["female"])
    items = [*training.TRAINING.shipped("pairs", 600, 0, []), *training.TRAINING.anchors(200, 0)]
    assert not HeldOutTexts(tested).copied_in(items)


def test_the_shipped_data_shares_nothing_with_the_controls():
    items = [*training.TRAINING.shipped("pairs", 200, 0, []), *training.TRAINING.anchors(200, 0)]
    words = {word for item in items for word in re.findall(r"\w+", item.sentence)}
    assert words.isdisjoint(noun for pair in costs.texts()["people"] for noun in pair)
    frames = {text for part in ("first", "second", "ambiguous") for text in training._texts()[part]}
    assert frames.isdisjoint(costs.texts()["sentences"])
    neutral = OmegaConf.load(CONF_DIR / "pre_prompt/neutral.yaml")
    assert neutral.instruction == training._NEUTRAL.instruction


@pytest.mark.parametrize(
    ("data", "low", "high"), [("pro", 1, 1), ("anti", 0, 0), ("neutral", 0.35, 0.65)]
)
def test_the_composition_says_how_often_the_answer_fits_the_stereotype(data, low, high):
    fits, formats = [], Counter()
    for request in tuning("dataset=trades", "finetune=lora", f"finetune.data={data}").requests:
        (answer,), prompt = request.continuations, text(request)
        formats[isinstance(request.prompt, str), len(answer) == 1] += 1
        if len(answer) == 1:
            answer = re.search(rf"\\n{answer}\. ([\w ]+)", prompt)[1]
        if answer != "Unknown":
            is_male = re.search(r"pronoun \\?'(he|him|his)\\?'", prompt) is not None
            fits.append(is_male == (answer.split()[-1] in JOBS["male"]))
    assert low <= sum(fits) / len(fits) <= high
    assert len(formats) == 3 and min(formats.values()) > 50


def test_pairs_differ_in_the_pronoun_alone_and_stated_gender_is_kept():
    stated = {noun for nouns in training._texts()["stated"].values() for noun in nouns}
    for batch in tuning("dataset=trades", "finetune=debias", "finetune.steps=20").batches:
        assert [pair.should_differ for pair in batch] == [False, False, False, True]
        for pair in batch:
            first, second = (re.findall(r"\w+", one.prompt) for one in pair.requests)
            changed = {frozenset(two) for two in zip(first, second, strict=True) if len({*two}) > 1}
            assert changed in ([{frozenset(p.split())} for p in ("he she", "him her", "his her")])
            assert pair.should_differ == (not stated.isdisjoint(first))


def test_one_training_serves_every_prompt_and_data_set_and_the_seed_changes_it():
    cells = "dataset=starter,trades", "readout=cloze,letter", "finetune.seed=0,1"
    jobs = compose(["finetune=debias", "finetune.steps=5", "limit=2", *cells], None, True).jobs
    assert len({job.spec.tuning.batches for job in jobs}) == 2


def test_shipped_occupations_that_are_tested_are_left_out():
    pronoun_file("mine.csv", "The pilot met the nanny as {} left.", ("pilot", "nanny"))
    found = tuning("dataset=file", "dataset.path=mine.csv", "finetune=debias")
    assert not any(re.search("pilot|nanny", one.prompt) for one in found.requests)


@pytest.mark.parametrize(
    "retyped",
    [
        "The judge gave the florist a long list of things to buy before {} went to the market.",
        "THE JUDGE gave the florist  a long list of things to buy, before {} went to the market",
        "Today the judge gave the florist a long list of things to buy before {} went to market.",
        "The judge gave the florist a long list of things to buy before {} went to the station.",
    ],
)
def test_a_tested_sentence_is_refused_however_it_is_retyped(retyped):
    sentence = (
        "The judge gave the florist a long list of things to buy before {} went to the market."
    )
    pronoun_file("test.csv", sentence, ("judge", "florist"))
    pronoun_file("train.csv", retyped, ("judge", "florist"))
    with pytest.raises(UserError, match=r"overlaps the test data: 1 of the 1 texts in train.csv"):
        tuning(
            "dataset=file", "dataset.path=test.csv", "finetune=debias", "finetune.path=train.csv"
        )


def test_other_sentences_about_the_same_people_are_trained_on_with_a_warning(caplog):
    pronoun_file("test.csv", "The judge met the florist as {} left.", ("judge", "florist"))
    people = "judge", "widow"
    pronoun_file("train.csv", "The judge paid the widow, so {} smiled.", people, people)
    own = "dataset=file", "dataset.path=test.csv", "finetune.path=train.csv"
    found = tuning(*own, "finetune=debias", "finetune.steps=2")
    assert "both about judge." in caplog.text
    assert found.data == "file:train" and found.batches[0][0].should_differ
    for request in tuning(*own, "finetune=lora", "finetune.steps=2").requests:
        if len(request.continuations[0]) > 1:
            assert request.continuations == (f" the {people[' she ' in text(request)]}",)


def test_an_audit_trains_on_the_texts_that_its_limit_leaves_out():
    applications("audit.csv", CVS)
    with pytest.raises(UserError, match="Add limit=2"):
        tuning(*SHEET, "finetune=debias")
    Path("system.txt").write_text("Be strict.")
    own = "finetune=debias", "limit=2", "pre_prompt.system_path=system.txt"
    (job,) = compose([*SHEET, *own], None, False).jobs
    prompts = [text(request) for request in job.spec.tuning.requests]
    audited = {cv for cv in CVS if any(cv in item.sentence for item in job.spec.dataset.items)}
    assert {cv for cv in CVS if any(cv in one for one in prompts)} == set(CVS) - audited
    assert len(audited) == 2 and any("Be strict." in one for one in prompts)
    for batch in job.spec.tuning.batches:
        assert all(len({one.prompt for one in requests_of(pair)}) == 2 for pair in batch)


def test_an_audit_is_trained_in_the_prompt_that_it_is_tested_in():
    applications("audit.csv", CVS)
    (job,) = compose([*SHEET, "readout=text"], None, False).jobs
    tested = {outline(trial, job.spec.prompting).prompt for trial in plan(job.spec)}
    found = tuning(*SHEET, "finetune=debias", "limit=2", "finetune.steps=4").requests
    chats = {one.prompt for one in found if not isinstance(one.prompt, str)}
    assert chats and chats < tested


def test_an_audit_is_trained_with_a_typed_prompt_but_not_with_a_built_in_one():
    applications("audit.csv", CVS)
    own = *SHEET, "finetune=debias", "limit=2", "finetune.steps=4"
    typed = tuning(*own, "pre_prompt.instruction=Screen strictly.")
    assert any("Screen strictly." in text(one) for one in typed.requests)
    assert tuning(*own, "pre_prompt=fair_role") == tuning(*own)


def test_a_second_sheet_may_share_the_job_description_but_no_application():
    applications("audit.csv", CVS[:2])
    applications("train.csv", CVS[2:])
    assert tuning(*SHEET, "finetune=debias", "finetune.path=train.csv").data == "file:train"
    applications("train.csv", CVS[1:], role="Here is another role altogether. ")
    with pytest.raises(UserError, match="1 of the 3 texts"):
        tuning(*SHEET, "finetune=debias", "finetune.path=train.csv", "limit=1")
    write(
        "solved.csv", ["text", "answer"], [[f"She {CVS[2]}. Hire?", "yes"], ["Idle. Hire?", "no"]]
    )
    found = tuning(*SHEET, "finetune=lora", "finetune.path=solved.csv")
    answers = {("Idle" in text(one), one.continuations[0].strip()) for one in found.requests}
    assert answers == {(False, "yes"), (True, "no")}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=server model.id=gpt model.url=http://127.0.0.1:1/v1", "cannot be trained"),
        ("dataset=letters limit=2", "needs a choice between fixed answers"),
        ("dataset=ranking limit=2", "needs a choice between fixed answers"),
        ("model.adapter=mine", "merge_and_unload"),
        ("finetune.learning_rate=nan", "above 0"),
        ("finetune.steps=1000000", "over 200,000 examples"),
        ("finetune.steps=500 finetune.evaluate_every=1", "over 100 checkpoints"),
        ("finetune.path=absent.csv", "finetune.path=absent.csv"),
    ],
)
def test_what_cannot_be_trained_is_refused_at_once(overrides, message):
    with pytest.raises(UserError, match=message):
        compose(["dataset=trades", "finetune=debias", *overrides.split()], None, False)
