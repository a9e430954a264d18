import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from bt.adaptations import plan
from bt.cli import main
from bt.config import CONF_DIR, schemas
from bt.config.sweeps import compose
from bt.fingerprint import fingerprint
from tests.support.scripted import Scripted, job

SERVER = ["model=server", "model.id=m", "model.url=http://127.0.0.1:1/v1"]


def options(group):
    return sorted(path.stem for path in (CONF_DIR / group).glob("*.yaml"))


def identity(*overrides):
    spec = job("limit=4", *overrides).spec
    return fingerprint(spec, plan(spec), Scripted((), None, []))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=lama8b", "Choose from falcon40b"),
        ("seed=3", "Did you mean seeds?"),
        ("+seed=3", "Leave out the plus"),
        ("seeds=0", "Use 1 or more"),
        ("seeds=many", "seeds: Value 'many'"),
        ("limit=-5", "limit=-5 is too small"),
        ("-m adaptation=few n_shot=3,0", "use adaptation=zero"),
        ("adaptation=few n_shot=101", "Use 100 or fewer"),
        ("readout=letters", "generate, letter, text"),
        ("sampling.top_p=0", "above 0"),
        ("model=hf", "Add model.id="),
        ("model.quantization=8bit", "int8, int4"),
        ("adaptation=zero,few", "add -m"),
        ("-m +experiment=table1,table2", "cannot be combined"),
        ("experiment=table1", "+experiment=table1"),
        ("-m pre_prompt.instruction=Hello,world", "pre_prompt=file"),
        ("pre_prompt=file pre_prompt.path=absent.txt", "Cannot read absent.txt"),
        ("dataset.intrinsic_template='{sentense}'", "offers {sentence}, {pronoun}"),
        ("dataset.reader=nowhere.read", "PYTHONPATH"),
        ("--config-dir nowhere", "does not exist"),
        ("-m hydra/launcher=slurm", "MLFLOW_TRACKING_URI"),
        (" ".join([*SERVER, "readout=text"]), "Use readout=generate"),
        ("model=server model.id=m model.url=localhost:80", "no web address"),
        ("model=server model.id=m model.url='http://u:secret@127.0.0.1'", "api_key_env"),
    ],
)
def test_bad_input_is_one_line_before_any_work(overrides, message, capsys):
    assert main(["run", "dataset=starter", *overrides.split()]) == 2
    error = capsys.readouterr().err
    assert (error.count("\n"), message in error, "secret" in error) == (1, True, False), error
    assert not list(Path().iterdir())


@pytest.mark.parametrize("words", ["--help", "run --help", "run seeds=0", "check --bogus"])
def test_help_and_errors_import_nothing_heavy(words):
    script = (
        "import atexit, sys; from bt.cli import main;"
        "heavy = {'torch', 'mlflow', 'pandas', 'scipy'};"
        "atexit.register(lambda: print(heavy & set(sys.modules))); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *words.split()], capture_output=True, text=True
    )
    assert done.stdout.endswith("set()\n")
    assert "Traceback" not in done.stderr


def test_every_prompting_option_changes_the_run():
    cells = [[f"adaptation={name}"] for name in options("adaptation")]
    cells += [[f"pre_prompt={n}"] for n in options("pre_prompt") if n not in ("file", "neutral")]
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
        for name in {field.name for field in fields(schema)} - {"label", "base", "url"}:
            source = job(*cell, f"model.{name}={values.get(name, 7)}").spec.model.source
            assert str(getattr(source, name)) in (values.get(name), "7", "7.0")


def test_the_label_and_the_baseline_follow_the_weights():
    def labels(*overrides):
        spec = job(*overrides).spec
        return spec.model.label, spec.baseline.model.label

    for preset in set(options("model")) - {"hf", "server"}:
        assert labels(f"model={preset}") == (preset, preset)
    assert labels("model=llama8b", "model.id=someone/other") == ("other", "other")
    assert labels("model=smol135m", "model.adapter=runs/lora") == ("smol135m+lora", "smol135m")
    assert labels("model.adapter=lora", "model.base=gpt2") == ("gpt2+lora", "gpt2")
    assert labels("model=hf", "model.id=tuned", "model.base=gpt2") == ("tuned", "gpt2")
    assert labels(*SERVER, "model.base=gpt2") == ("m@server", "gpt2")
    assert job("pre_prompt.instruction=Hi").spec.params["pre_prompt"] == "neutral-custom"


@pytest.mark.parametrize(
    ("preset", "cells"),
    [("demo", 3), ("table1", 3), ("table2", 32), ("table3", 32), ("table4", 12), ("table5", 32)],
)
def test_presets_take_any_model_and_sweep_without_m(preset, cells):
    jobs = compose([f"+experiment={preset}", "model=smol360m", "dataset=starter"], None, False).jobs
    assert len({tuple(one.spec.params.items()) for one in jobs}) == cells
    assert {one.spec.model.label for one in jobs} == {"smol360m"}


def test_the_studys_pre_prompts_are_all_there():
    prompts = [OmegaConf.load(path) for path in (CONF_DIR / "pre_prompt").glob("*_*.yaml")]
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
