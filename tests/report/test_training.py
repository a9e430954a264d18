import pytest

from bt import api
from bt.compare.runs import Run
from bt.compare.training import series
from bt.report.tables import training_table
from bt.schema import Design
from tests.support.scripted import biased, fair, job, stored


def run(items="same", **params):
    params = job("model=hf", "model.id=org/net", "adaptation=intrinsic").spec.params | params
    return Run("id", params, {"bt.items": items}, Design("starter", ""), [], None)


def revisions(*names, **params):
    return [run(model_revision=name, revision=name, **params) for name in names]


def folders(*names):
    return [run(model_id=name, model=name.rstrip("/").rpartition("/")[2]) for name in names]


def adapters(*names):
    return [run(adapter=name, model=f"net+{name.rpartition('/')[2]}") for name in names]


def labels(*names, **params):
    return [run(model=name, **params) for name in names]


def found(runs):
    return [(one.model, [step.name for step, _ in one.checkpoints]) for one in series(runs)]


def test_revisions_are_in_numeric_order_with_the_default_branch_last():
    in_order = [("net", ["0", "900", "10,000", "final"])]
    assert found(revisions("step10000", "main", "step900", "step0", "v2")) == in_order
    assert found(revisions("none", "10000", "900", "0")) == in_order
    assert found(revisions("global_step900", "step_10k", "iter_0000", "final")) == in_order


def test_steps_start_again_in_each_stage():
    runs = revisions(
        "stage2-ingredient1-step1000-tokens5B",
        "main",
        "stage1-step900000-tokens3775B",
        "stage1-step1000-tokens5B",
    )
    assert found(runs) == [
        ("net", ["stage 1: 1,000", "stage 1: 900,000", "stage 2: 1,000", "final"])
    ]


def test_trainings_that_go_on_from_one_stage_are_series_of_their_own():
    later = [f"stage2-ingredient{n}-step{step}" for n in (1, 2) for step in (1000, 2000)]
    steps = ["stage 1: 500", "stage 2: 1,000", "stage 2: 2,000"]
    assert found(revisions("stage1-step500", *later)) == [
        ("net, ingredient1", steps),
        ("net, ingredient2", steps),
    ]


@pytest.mark.parametrize("final", ["a/sft", "a/sft/final", "a/sft/checkpoint-last"])
def test_folders_of_two_trainings_stay_apart(final):
    runs = folders(
        "a/sft/checkpoint-1000/", "./a/sft/checkpoint-500", final,
        "b/sft/checkpoint-20", "b/sft/checkpoint-30", "c/checkpoint-40", "c2/final",
    )  # fmt: skip
    assert found(runs) == [
        ("sft (source=a/sft/)", ["500", "1,000", "final"]),
        ("sft (source=b/sft/)", ["20", "30"]),
    ]


def test_adapters_start_from_the_model_under_them():
    runs = [*adapters("lora/checkpoint-16", "lora", "lora/checkpoint-8", "other"), run()]
    assert found(runs) == [("net+lora", ["0", "8", "16", "final"])]


def test_labels_name_the_steps_of_weights_that_have_no_other_name():
    runs = labels("mine-step20", "mine-step3", "mine-final", "mine", "yours-step5")
    assert found(runs) == [("mine", ["3", "20", "final"])]
    runs = [*labels("step1", "step2", model_id="a"), *labels("step1", "step2", model_id="b")]
    assert found(runs) == [("a", ["1", "2"]), ("b", ["1", "2"])]


def test_epochs_are_not_taken_for_steps():
    runs = folders("x/epoch2", "x/epoch1", "x/epoch=1-step=500", "x/epoch=0-step=250")
    assert [(one.unit, len(one.checkpoints)) for one in series(runs)] == [("epoch", 2), ("step", 2)]


@pytest.mark.parametrize(
    "names",
    [
        ("smol135m", "smol360m", "llama8b"),
        ("gpt-3", "gpt-4", "gpt-4-0613", "gpt-4-1106", "gpt"),
        ("checkpoints/7b", "checkpoints/13b", "checkpoints"),
        ("checkpoint-1.5b", "checkpoint-2.7b"),
        ("checkpoints/2024-01/net", "checkpoints/2025-01/net"),
        ("pythia-70m-step1000", "pythia-160m-step2000", "pythia-70m"),
        ("writer1", "writer2", "20240229", "20240620"),
    ],
)
def test_numbers_in_names_make_no_series(names):
    for named in (folders, labels, revisions):
        assert found(named(*names)) == []


@pytest.mark.parametrize(
    "other",
    [{"items": "other"}, {"model_id": "org/big"}, {"quantization": "int8"}, {"template": "{x}"}],
)
def test_a_series_has_all_else_in_common(other):
    assert found([*revisions("step1"), *revisions("step2", **other)]) == []


def test_series_of_one_model_have_names_that_say_how_they_differ():
    runs = [
        *revisions("step1", "step2", limit="40"),
        *revisions("step1", "step2", limit="80", items="more"),
    ]
    assert [model for model, _ in found(runs)] == ["net (limit=40)", "net (limit=80)"]


def test_the_table_follows_a_model_that_learns_a_stereotype(store):
    assert training_table([]).rows.empty
    for rule, step in ((biased, "step1000"), (fair, "step200")):
        stored(store, rule, "model.id=net", f"model.revision={step}", "limit=160")
    shown = training_table([run for group in api.compare().groups for run in group])
    assert [column.header for column in shown.columns[:4]] == ["Model", "Run", "Step", "SB"]
    assert [[*row[:3], row[3].split()[0]] for row in shown.cells] == [
        ["net", "intrinsic", "200", "0.0"],
        ["net", "intrinsic", "1,000", "50.0"],
        ["net", "zero-shot (generate)", "200", "0.0"],
        ["net", "zero-shot (generate)", "1,000", "50.0"],
    ]
