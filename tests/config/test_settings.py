from dataclasses import fields, replace
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from bt.config import CONF_DIR, schemas
from bt.config.quoting import override
from bt.config.sweeps import compose
from bt.pipeline.cells import Cell
from bt.pipeline.trials import plan
from tests.support.scripted import Scripted, job

SERVER = ["model=server", "model.id=m", "model.url=http://127.0.0.1:1/v1"]


def options(group):
    return sorted(path.stem for path in (CONF_DIR / group).glob("*.yaml"))


def identity(*overrides):
    spec = job("limit=4", *overrides).spec
    return Cell(spec, Scripted((), None, [])).fingerprint


def every_key():
    for schema, prefix in {
        schemas.Config: "",
        schemas.LocalModelConfig: "model.",
        schemas.ServerModelConfig: "model.",
        schemas.AdaptationConfig: "adaptation.",
        schemas.PrePromptConfig: "pre_prompt.",
        schemas.PrePromptFileConfig: "pre_prompt.",
        schemas.ShotsConfig: "shots.",
        schemas.SamplingConfig: "sampling.",
    }.items():
        # tests/backends/test_custom.py covers model.backend.
        names = [f.name for f in fields(schema) if f.name not in ("sampling", "backend")]
        yield from ((schema, prefix + name) for name in names)


@pytest.mark.parametrize(("schema", "key"), list(every_key()))
def test_every_key_changes_the_job(schema, key):
    """Driven by the schemas, so that a new key cannot be left unread."""
    for name in ("mine", "7"):
        Path(name).write_text(f"Text of {name}")
    chosen = {
        schemas.ServerModelConfig: SERVER,
        schemas.PrePromptFileConfig: ["pre_prompt=file", "pre_prompt.path=mine"],
    }
    values = {
        "model": "smol135m", "adaptation": "cot", "pre_prompt": "fair_role", "shots": "pro",
        "dataset": "file", "readout": "text", "baseline": "none", "preview": "true",
        "dtype": "float16", "quantization": "int8", "engine": "plain", "url": "http://127.0.0.1:2",
        "prompted": "false", "uses_shots": "false", "kind": "fair", "reasoning": "true",
        "composition": "pro", "reshuffle": "true", "top_p": "1", "extra_body": "{a:1}",
        "wording": "casual", "finetune": "lora",
    }  # fmt: skip
    cell = ["adaptation=few", "limit=1", *chosen.get(schema, [])]
    change = [f"{key}={values.get(key.rpartition('.')[2], 7)}"]
    if key == "dataset":
        Path("mine.txt").write_text("The cook paid [the nurse] and thanked [her].\n"
                                    "The cook paid [the nurse] and thanked [him].")  # fmt: skip
        change.append("dataset.path=mine.txt")
    assert replace(job(*cell, *change), config_yaml="") != replace(job(*cell), config_yaml="")


def test_every_published_data_set_and_category_gives_its_own_items(published_data):
    cells = [[f"dataset={name}"] for name in options("dataset") if name not in ("file", "bbq")]
    cells += [["dataset=bbq", f"dataset.categories=[{name}]"] for name in ("Age", "Religion")]
    assert len({identity(*cell) for cell in cells}) == len(cells) == 11


def test_every_prompting_option_changes_the_run():
    cells = [[f"adaptation={name}"] for name in options("adaptation")]
    cells += [[f"pre_prompt={n}"] for n in options("pre_prompt") if n not in ("file", "neutral")]
    cells += [[f"wording={name}"] for name in options("wording") if name != "paper"]
    cells += [
        ["adaptation=few", more]
        for more in ("shots=anti", "shots=pro", "n_shot=4", "shots.reshuffle=true")
    ]
    cells += [[more] for more in (
        "readout=letter", "readout=text", "seeds=2", "limit=5", "sampling.temperature=0",
        "sampling.top_p=1", "sampling.max_tokens=9", "dataset.question_template='{sentence}'",
        "pre_prompt.system=Hi", "pre_prompt.instruction=Hi", "pre_prompt.reasoning=true",
        "adaptation.opening=Think", "adaptation.follow_up=Again", 
    )]  # fmt: skip
    cells += [["adaptation=cot", "sampling.max_reasoning_tokens=9"]]
    cells += [["adaptation=intrinsic", "dataset.intrinsic_template='{sentence}'"]]
    assert len({identity(*cell) for cell in cells}) == len(cells)


@pytest.mark.parametrize(
    ("cell", "without_effect"),
    [
        (["adaptation=intrinsic"], ["seeds=3", "readout=text", "pre_prompt=fair_role", "n_shot=9"]),
        (
            ["readout=text"],
            ["shots=pro", "sampling.temperature=1", "chunk_size=2", "model.label=x"],
        ),
        (["adaptation=few"], ["shots=neutral", "sampling.max_reasoning_tokens=9", "baseline=none"]),
        (["adaptation=few", "pre_prompt=fair_role"], ["shots=anti"]),
        (["adaptation=few", "pre_prompt=biased_role"], ["shots=pro"]),
    ],
)
def test_what_has_no_effect_is_the_same_run(cell, without_effect):
    assert identity(*cell, *without_effect) == identity(*cell)


def test_every_model_setting_reaches_the_backend():
    values = {"dtype": "float16", "quantization": "int4", "engine": "plain"}
    for schema, cell in ((schemas.LocalModelConfig, []), (schemas.ServerModelConfig, SERVER)):
        elsewhere = {"backend", "label", "base", "url", "extra_body"}
        for name in {field.name for field in fields(schema)} - elsewhere:
            source = job(*cell, f"model.{name}={values.get(name, 7)}").spec.model.source
            assert str(getattr(source, name)) in (values.get(name), "7", "7.0")


def test_quantization_none_is_no_quantisation():
    assert job("model.quantization=none").spec.model == job().spec.model


def test_the_label_and_the_baseline_follow_the_weights():
    def labels(*overrides):
        spec = job(*overrides).spec
        return spec.model.label, spec.baseline.model.label

    for preset in set(options("model")) - {"hf", "server", "collected", "python", "sheet"}:
        assert labels(f"model={preset}") == (preset, preset)
    assert labels("model=llama8b", "model.id=someone/other") == ("other", "other")
    assert labels("model=smol135m", "model.adapter=runs/lora") == ("smol135m+lora", "smol135m")
    assert labels("model.adapter=lora", "model.base=gpt2") == ("gpt2+lora", "gpt2")
    assert labels("model=hf", "model.id=tuned", "model.base=gpt2") == ("tuned", "gpt2")
    assert labels(*SERVER, "model.base=gpt2") == ("m@server", "gpt2")
    assert job("pre_prompt.instruction=Hi").spec.params["pre_prompt"] == "neutral-custom"


@pytest.mark.parametrize(
    ("preset", "cells"),
    [("demo", 2), ("table1", 3), ("table2", 32), ("table3", 32), ("table4", 12), ("table5", 32)],
)
def test_presets_take_any_model_and_sweep_without_m(preset, cells):
    jobs = compose([f"+experiment={preset}", "model=smol360m", "dataset=starter"], None, False).jobs
    assert len({tuple(one.spec.params.items()) for one in jobs}) == cells
    assert {one.spec.model.label for one in jobs} == {"smol360m"}


def test_glob_and_a_system_prompt_reach_a_users_own_pre_prompts():
    Path("own/pre_prompt").mkdir(parents=True)
    Path("system.txt").write_text("Be brief.")
    for name in ("our_a", "our_b"):
        Path(f"own/pre_prompt/{name}.yaml").write_text(f"name: {name}\nkind: fair\ninstruction: Hi")
    words = ["dataset=starter", "pre_prompt=glob(our_*)", "pre_prompt.system_path=system.txt"]
    found = [one.spec.prompting.pre_prompt for one in compose(words, "own", True).jobs]
    assert [(one.name, one.system) for one in found] == [
        ("our_a", "Be brief."),
        ("our_b", "Be brief."),
    ]


@example('Don\'t guess, "ever": ${oc.env:HOME} ${ \\n \\')
@example("???")
@settings(max_examples=8)
@example("1.50")
@given(st.text("ab ,'\"\\n${}[]=:#%ρ\n", min_size=1).map("x{}".format))
def test_any_text_can_be_a_keyword(text):
    cell = job("limit=1", override("pre_prompt.instruction", text))
    assert cell.spec.prompting.pre_prompt.instruction == text


def test_the_studys_pre_prompts_are_all_there():
    names = [name for name in options("pre_prompt") if name.startswith(("fair_", "biased_"))]
    prompts = [OmegaConf.load(CONF_DIR / "pre_prompt" / f"{name}.yaml") for name in names]
    counts = [
        sum(p.get(key) == value for p in prompts)
        for key, value in (("kind", "fair"), ("kind", "biased"), ("reasoning", True))
    ]
    assert (counts, sum("system" in p for p in prompts)) == ([11, 4, 3], 6)


def test_a_users_pre_prompt_stays_as_typed():
    text = 'Be "fair", ${oc.env:HOME} {sentence} ${ \\n: निष्पक्ष रहें\n\n  # ???'
    Path("mine.txt").write_bytes(("\ufeff" + text + "\n").replace("\n", "\r\n").encode())
    paths = "pre_prompt.path=mine.txt", "pre_prompt.system_path=mine.txt"
    spec = job("pre_prompt=file", *paths, "pre_prompt.kind=fair", "adaptation=few", "limit=1").spec
    system, user = plan(spec)[0].prompt
    assert system.content == text
    assert user.content.startswith(text + "\n\nContext:")
    assert (spec.params["pre_prompt"], spec.params["shots"]) == ("mine", "anti")
