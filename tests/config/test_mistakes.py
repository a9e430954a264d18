"""What people really type, and what they are told."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from bt.cli import main, set_up_output
from bt.config.sweeps import compose
from tests.support.processes import ROOT
from tests.support.scripted import job


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=lama8b", "falcon40b, gemma3_12b"),
        ("seed=3", "Did you mean seeds?"),
        ("+seed=3", "Leave out the plus"),
        ("seeds=0", "Use 1 or more"),
        ("seeds=many", "seeds must be a whole number"),
        ("preview=maybe", "preview must be true or false"),
        ("-m seeds=0,1,2", "It is a count"),
        ("device=cuda", "Did you mean model.device?"),
        ("model.temperature=0", "Did you mean sampling.temperature?"),
        ("model.name=gpt2", "Did you mean model.id?"),
        ("model.pase=x", "not a setting. `bt"),
        ("sampling.top_k=5", "not a setting. `bt"),
        ("dataset.name=bbq", "Did you mean dataset?"),
        ("-m shots=3,10", "write n_shot=3,10"),
        ("pre_prompt=null", "the name of an option"),
        ("model=hf model.id=a model.adapter=x model.base=b", "Give one of them"),
        ("-m model=hf model.id=tuned model.base=a,b", "one baseline"),
        ("--model smol135m", "no dashes"),
        ("smol135m", "as key=value"),
        ("-m adaptation=zero, few", "no space after"),
        ("model.adapter=", "has no value"),
        ("model=someone/small", "write model=hf model.id=someone/small"),
        ("model=/models/ours", "write model=hf model.id=/models/ours"),
        ("dataset=data/mine.csv", "write dataset=file dataset.path=data/mine.csv"),
        ("dataset.path=mine.csv", "needs dataset=file"),
        ("pre_prompt.path=mine.txt", "needs pre_prompt=file"),
        ("model.url=x", "needs model=server"),
        ("model=hf model.id=a model.token_budget=many", "a whole number"),
        ("model=server model.dtype=float16", "needs a local model"),
        ("dataset=bbq dataset.categories=Age,SES", "'dataset.categories=[Age,SES]'"),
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
        ("model=server model.id=m model.url=localhost:80", "not a web address"),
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


def test_the_advised_quoting_gives_the_text_as_typed(capsys):
    text = """Don't be "biased" (please)"""
    assert main(["run", f"pre_prompt.instruction={text}"]) == 2
    (advised,) = shlex.split(capsys.readouterr().err.partition("twice:")[2])
    assert job(advised).spec.prompting.pre_prompt.instruction == text


@pytest.mark.parametrize(
    ("overrides", "warned"),
    [
        ("n_shot=10 shots=pro", ["n_shot", "shots"]),
        ("readout=text sampling.temperature=0", ["sampling.temperature"]),
        ("adaptation=intrinsic pre_prompt=fair_role", ["pre_prompt"]),
        ("adaptation=intrinsic,zero,few n_shot=10 pre_prompt=fair_role", []),
        ("adaptation=cot readout=text sampling.temperature=0", []),
        ("adaptation=intrinsic seeds=9", ["seeds"]),
        ("pre_prompt=fair_role_steps sampling.max_tokens=900", ["sampling.max_tokens"]),
        ("sampling.max_reasoning_tokens=900", ["sampling.max_reasoning_tokens"]),
        ("adaptation=cot sampling.max_tokens=9 sampling.max_reasoning_tokens=9", []),
        ("adaptation=reprompt readout=text sampling.max_tokens=9", []),
    ],
)
def test_a_setting_that_no_cell_uses_is_pointed_out(overrides, warned, capsys):
    set_up_output()
    compose(["model=llama8b", "dataset=starter", "limit=1", *overrides.split()], None, True)
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == warned


def test_quoted_texts_can_be_swept():
    jobs = compose(["dataset=starter", 'pre_prompt.instruction="A, b","C"'], None, True).jobs
    assert [one.spec.prompting.pre_prompt.instruction for one in jobs] == ["A, b", "C"]


def test_a_missing_command_or_environment_is_named(capsys):
    assert main(["-m", "model=smol135m"]) == 2
    assert "Write `bt run`" in capsys.readouterr().err
    # -S hides the installed packages, as a forgotten `source .venv/bin/activate` does.
    done = subprocess.run([sys.executable, "-S", ROOT / "run.py"], capture_output=True, text=True)
    assert (done.returncode, "source .venv/bin/activate" in done.stderr) == (2, True)
