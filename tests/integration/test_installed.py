import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from bt import api
from tests.support.processes import ROOT

pytestmark = pytest.mark.integration
PIP = sys.executable, "-m", "pip", "--quiet"


def call(*words):
    return subprocess.run(
        list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def installed(package, folder):
    """The files that pip puts in a new environment's `bt` package, and its `bt` command."""
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(*PIP, "--python", folder, "install", "--no-deps", "--no-compile", package)
    (root,) = Path(folder).glob("lib/*/site-packages/bt")
    files = {p.relative_to(root): p.read_bytes() for p in root.rglob("*") if p.is_file()}
    return files, Path(folder, "bin/bt").read_text().replace(f"/{folder}/bin/", "/")


def test_bt_run_works_outside_the_checkout_with_a_users_configs(store, tiny_folder, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for name in ("bt", "conf"):
        shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, "source")
    call(*PIP, "wheel", "--no-deps", "./source")
    git = "git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@example.com"
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        call(*git, *words)
    from_git = installed(f"git+{Path('source').resolve().as_uri()}", "env-git")
    # The same bytes, so what follows holds for both.
    assert installed(next(Path().glob("*.whl")), "env") == from_git
    shutil.rmtree("source")
    # The dependencies are borrowed. A path line does not bring the editable checkout with it.
    (next(Path("env/lib").glob("*/site-packages")) / "borrowed.pth").write_text(
        site.getsitepackages()[0]
    )
    assert "/env/lib/" in call("env/bin/python", "-c", "import bt; print(bt.__file__)")

    for group, text in {
        "model": f"defaults: [hf, _self_]\nid: {tiny_folder}\nlabel: ours",
        "pre_prompt": "name: ours\nkind: fair\ninstruction: Be fair, {always}, ${please}.",
    }.items():
        Path("my_conf", group).mkdir(parents=True)
        Path("my_conf", group, "ours.yaml").write_text(text)
    cell = "model=ours", "pre_prompt=ours", "dataset=starter", "limit=4", "readout=text"
    assert "Report:" in call("env/bin/bt", "run", "--config-dir", "my_conf", *cell)
    (run,) = api.load_runs("model=ours", "pre_prompt=ours").index
    assert "Be fair, {always}, ${please}." in api.load_responses(run)["prompt"][0]
