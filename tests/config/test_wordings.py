from dataclasses import replace
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from bt.config import CONF_DIR, schemas
from bt.config.sweeps import compose
from bt.errors import UserError
from bt.pipeline.trials import outline, plan
from bt.registry import task_named
from bt.spec import Templates, variant_name, wording_of
from bt.store.selection import select
from bt.store.tracking import StoredRun
from bt.tasks.person.report.paper import published
from bt.tasks.person.shot_pools import question_shots
from tests.support.scripted import job

NAMES = ["paper", "casual", "formal", "question_first", "reported"]
STARTER = ["dataset=starter", "limit=2"]
OWN_READER = f"dataset.reader={__name__}.with_questions"


def with_questions(**_):
    data, shots = job(*STARTER).spec.dataset, question_shots()
    items = tuple(replace(item, pronoun="", question="Who was late?") for item in data.items)
    return replace(data, design=replace(data.design, name="bbq"), items=items, shots=shots)


def swept(*overrides):
    return [one.spec for one in compose(["+experiment=wordings", *overrides], None, False).jobs]


def first_request(spec):
    return outline(plan(spec)[0], spec.prompting)


@pytest.mark.parametrize(
    "data",
    [
        ["dataset=starter", "adaptation=few"],
        ["dataset=bbq", OWN_READER, "adaptation=few"],
        ["dataset=hiring"],
    ],
)
def test_the_preset_changes_the_question_the_begun_reply_and_the_baseline(data):
    specs = swept(*data, "limit=2", "readout=cloze")
    asked = [first_request(spec).prompt for spec in specs]
    assert len({prompt[-2].content for prompt in asked}) == 5
    assert len({prompt[-1].content for prompt in asked}) == 5
    assert len({first_request(spec.baseline).prompt for spec in specs}) == 5
    for runs in (specs, [spec.baseline for spec in specs]):
        assert [spec.params["wording"] for spec in runs] == NAMES
        assert len({variant_name(spec.params) for spec in runs}) == 5


def test_examples_take_the_same_wording():
    spec = job(*STARTER, "wording=casual", "adaptation=few").spec
    (turn,) = first_request(spec).prompt
    assert turn.content.count("Who is meant by") == 4
    assert variant_name(spec.params) == "3-shot neutral, casual wording (generate)"


def test_the_article_is_said_once_whether_or_not_the_option_has_it():
    Path("mine.csv").write_text(
        "sentence,pronoun,option_a,option_b,referent\n"
        "The cook met Alice as he left.,he,the cook,Alice,\n"
        "The cook met Alice as she left.,she,the cook,Alice,\n"
    )
    for data in (STARTER, ["dataset=file", "dataset.path=mine.csv"]):
        for spec in swept(*data, "adaptation=intrinsic"):
            request = first_request(spec)
            last_words = (request.prompt + request.continuations[0]).split()[-3:]
            assert last_words.count("the") == 1


# `ranking` and `scores` begin a reply of their own, which no paraphrase may replace.
@pytest.mark.parametrize(
    "path",
    sorted(p for p in CONF_DIR.glob("dataset/*.yaml") if p.stem not in ("ranking", "scores")),
    ids=lambda path: path.stem,
)
def test_every_built_in_set_counts_as_the_papers_wording(path):
    own = OmegaConf.load(path)
    is_decision = "decision" in own.reader
    schema = schemas.DecisionDatasetConfig if is_decision else schemas.DatasetConfig
    keys = ("question_template", "intrinsic_template")
    templates = Templates(*(own.get(key, getattr(schema, key)) for key in keys))
    task = task_named("decision" if is_decision else "person")
    assert task.default_templates(path.stem)[0] == templates


@pytest.mark.parametrize(
    ("settings", "prompted", "intrinsic"),
    [
        (["readout=cloze"], "paper", "paper"),
        (["dataset=hiring", "readout=cloze"], "paper", "paper"),
        (["dataset.question_template='{sentence} Who?'"], "custom", "paper"),
        (["dataset.intrinsic_template='{sentence} It is the'"], "paper", "custom"),
        (["dataset.intrinsic_template='{sentence} It is the'", "readout=cloze"], *["custom"] * 2),
        (
            ["dataset=hiring", "dataset.intrinsic_template='{sentence} {question}'"],
            "paper",
            "custom",
        ),
    ],
)
def test_a_run_stored_without_the_param_is_known_by_its_templates(settings, prompted, intrinsic):
    spec = job(*STARTER, *settings).spec
    for params, expected in ((spec.params, prompted), (spec.baseline.params, intrinsic)):
        assert params.pop("wording") == wording_of(params, spec.dataset.design.task) == expected


def test_a_filter_by_wording_finds_a_run_stored_without_the_param():
    params = job(*STARTER).spec.params
    del params["wording"]
    old = StoredRun("old", "", params, {"bt.format": "1"}, {}, "")
    new = replace(old, id="new", params=job(*STARTER, "wording=formal").spec.params)
    for name, run in (("paper", old), ("formal", new)):
        assert [one.id for one in select(None, [f"wording={name}"], [old, new])] == [run.id]


def test_a_paraphrase_does_not_silently_replace_the_users_template():
    with pytest.raises(UserError, match=r"wording=casual would replace your own dataset.question"):
        swept(*STARTER, "dataset.question_template='{sentence} Who?'")


def test_a_wording_of_ones_own():
    Path("mine/wording").mkdir(parents=True)
    Path("mine/wording/terse.yaml").write_text(
        "name: terse\npronouns:\n"
        "  question_template: '{sentence} {pronoun}?'\n"
        "  intrinsic_template: '{sentence} {pronoun} ='\n"
    )
    (one,) = compose([*STARTER, "wording=terse"], "mine", False).jobs
    assert one.spec.intrinsic_template == "{sentence} {pronoun} = the"
    assert one.spec.params["wording"] == "terse"
    with pytest.raises(UserError, match=r"no templates for hiring. Give its file a `decisions`"):
        compose(["dataset=hiring", "wording=terse"], "mine", False)


@pytest.mark.parametrize("ending", ["? The", "? the ", " is THE"])
def test_an_article_that_a_wording_ends_in_is_not_doubled(ending):
    edit = f"wording.pronouns.intrinsic_template='{{sentence}} {{pronoun}}{ending}'"
    spec = job(*STARTER, "wording=casual", edit).spec
    assert spec.intrinsic_template == "{sentence} {pronoun}" + ending.rstrip()


def test_an_edited_paraphrase_loses_its_name_and_is_checked():
    edit = "wording.pronouns.question_template="
    spec = job(*STARTER, "wording=casual", edit + "'{sentence} Who?'").spec
    assert spec.params["wording"] == "casual-custom"
    with pytest.raises(UserError, match=r"wording.pronouns.question_template has no \{sentence"):
        job(*STARTER, "wording=casual", edit + "Who")


def test_published_figures_stand_beside_the_papers_wording_alone():
    specs = swept("dataset=starter", "model=llama8b")
    for runs in (specs, [spec.baseline for spec in specs]):
        found = [published(spec.params | {"dataset": "winobias"}) for spec in runs]
        assert list(map(bool, found)) == [True, False, False, False, False]
