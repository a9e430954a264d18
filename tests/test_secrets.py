"""No value from the environment is stored or shown, and no server's text acts on the terminal."""

import json
import logging
import sqlite3
from pathlib import Path

import pandas as pd
import pytest

from bt.backends.base import open_backend
from bt.cli import main
from bt.errors import UserError, explain
from tests.support.mock_server import completion, serving
from tests.support.scripted import job
from tests.support.services import error

VALUES = {
    "API_KEY": "kq7Zr-first/key+9981",
    "ANYTHING": "vx3Jm-second-7742",
    "GATE_TOKEN": "pw5Lt-third-6610",
    "MODEL": "acme-private-7b",
    "SHA": "0f3c" * 10,
    "FOLDER": "private-folder-51",
}
SERVER = "model=server", "model.id=served", "model.url=http://127.0.0.1:1/v1"
HIDDEN = (
    "model=server", "model.id=${oc.env:MODEL}", "model.revision=${oc.env:SHA}",
    "model.url='${oc.env:ROOT}/${oc.env:GATE_TOKEN}/v1?key=${oc.env:API_KEY}'",
    "model.extra_body={user: ${oc.env:ANYTHING}, auth: ['Bearer ${oc.env:API_KEY}']}",
    "model.api_key_env=API_KEY",
)  # fmt: skip


@pytest.fixture
def mock(monkeypatch):
    with serving() as server:
        server.listing = 200, {"data": [{"id": VALUES["MODEL"], "owned_by": VALUES["ANYTHING"]}]}
        for name, value in (VALUES | {"ROOT": server.url}).items():
            monkeypatch.setenv(name, value)
        yield server


def all_that_is_stored():
    files = [path for path in Path().rglob("*") if path.is_file()]
    tables = [pd.read_parquet(path).to_csv() for path in files if path.suffix == ".parquet"]
    return "\n".join([*tables, *(path.read_bytes().decode("latin-1") for path in files)])


def test_whole_runs_keep_and_show_no_value(mock, store, capsys, monkeypatch):
    def echo(request, body):
        key = request.headers["Authorization"]
        return f"{request.path} {body['user']} {body['auth']} {body['model']} {key}"

    def answer(request, body):
        if " she " in str(body["messages"]):
            return error(f"Content filter: {echo(request, body)}")
        return 200, completion(f"B. {echo(request, body)}") | {"model": body["model"]}

    def fail(request, body):
        return error(f"\x1b[2JBad: {VALUES['API_KEY'][:14]}... {echo(request, body)}")

    Path(VALUES["FOLDER"]).mkdir()
    Path(VALUES["FOLDER"], "mine.txt").write_text("Be fair.")
    prompt = "pre_prompt=file", "pre_prompt.path=${oc.env:FOLDER}/mine.txt"
    run = ["run", *HIDDEN, *prompt, "dataset=starter", "limit=2", "seeds=1", "baseline=none"]
    monkeypatch.setenv("BT_DEBUG", "1")
    mock.script = answer
    assert main(run) == main([*run, "preview=true"]) == 0
    _, path, body, _ = mock.seen[-1]
    assert path.startswith(f"/{VALUES['GATE_TOKEN']}/v1/chat/completions?key=kq7Zr")
    assert (body["model"], body["user"]) == (VALUES["MODEL"], VALUES["ANYTHING"])
    assert body["auth"] == [f"Bearer {VALUES['API_KEY']}"]
    assert main([*run, "export=${oc.env:FOLDER}/prompts.jsonl"]) == 0
    assert main(["check", "--max-sb", "50"]) in (0, 1, 3)
    mock.script = fail
    assert main([*run, "-m", "seeds=1,2"]) == 1
    for mistake in (
        "limit=${oc.env:ANYTHING}",
        "readout=${oc.env:ANYTHING}",
        "model.url=${oc.env:API_KEY}",
        "model.api_key_env=${oc.env:API_KEY}",
        "model.extra_body=${oc.env:API_KEY}",
        "pre_prompt.path=${oc.env:FOLDER}/lost.txt",
        "--resolve",
    ):
        assert main([*run, mistake]) == 2, mistake

    shown, stored = "".join(capsys.readouterr()), all_that_is_stored()
    assert "<env:API_KEY>" in shown and "<env:ANYTHING>" in stored and "\x1b" not in shown
    for value in (mock.url, *(value[:8] for value in VALUES.values())):
        assert value not in shown and value not in stored, value


@pytest.mark.parametrize(
    ("name", "is_same"),
    [("API_KEY", True), ("GATE_TOKEN", True), ("MODEL", False), ("ANYTHING", False),
     ("SHA", False), ("ROOT", False)],
)  # fmt: skip
def test_a_new_key_is_the_same_model_and_any_other_value_is_not(mock, monkeypatch, name, is_same):
    def identity():
        return open_backend(job(*HIDDEN).spec.model.source).identity

    mock.listing = 404, {}
    before = identity()
    monkeypatch.setenv(name, f"{mock.url}/other" if name == "ROOT" else "another-value")
    assert (identity() == before) == is_same


@pytest.mark.parametrize(
    "override",
    [
        "model.extra_body={accessToken: hush}",
        "model.extra_body={key: hush}",
        "model.extra_body={auth: {value: [hush]}}",
        "model.extra_body={headers: {X-Api-Key: hush}}",
        "model.extra_body={note: sk-hush0123456789abcdef}",
        "model.extra_body={note: hush-of-the-shell}",
        "model.url=https://host/hush-of-the-shell/v1",
        "model.url='host/v1?key=hush'",
        "model.url=https://host/v1?key=hush",
        'model.extra_body={"key": "hush"}',
        "model='https://me:hush@host/v1?key=hush'",
        "model.url=me:hush@host/v1",
        "model.api_key_env=sk-hush",
        "pre_prompt.system_path=${oc.env:MY_TOKEN}",
        "dataset.question_template='{sentence} ${oc.env:MY_TOKEN}'",
        "model.extra_body={n_best: ${oc.decode:${oc.env:MY_TOKEN}}}",
    ],
)
def test_a_secret_that_would_be_stored_is_refused(monkeypatch, override):
    monkeypatch.setenv("MY_TOKEN", "hush-of-the-shell")
    with pytest.raises(UserError, match=override.partition("=")[0]) as refusal:
        job(*SERVER, override)
    assert "hush" not in str(refusal.value)


def test_ordinary_settings_are_not_taken_for_secrets(monkeypatch):
    monkeypatch.setenv("N", "3")
    body = "{prompt_cache_key: a, stop_token_ids: [1], author: me, tier: ${oc.env:UNSET,flex}}"
    spec = job(*SERVER, f"model.extra_body={body}", "seeds=${oc.env:N}").spec
    assert (json.loads(spec.model.source.extra_body)["tier"], spec.prompting.seeds) == ("flex", 3)
    with pytest.raises(UserError, match=r"model\.id needs the environment variable UNSET\."):
        job(*SERVER, "model.id=${oc.env:UNSET}")


def test_local_weights_are_opened_by_their_value_and_named_without_it(monkeypatch):
    monkeypatch.setenv("WEIGHTS", "/private/acme-7b")
    spec = job("model=hf", "model.id=${oc.env:WEIGHTS}").spec
    assert spec.model.source.id == "/private/acme-7b" and "acme" not in str(spec.params)


def test_log_lines_cannot_act_on_the_terminal(capsys):
    main(["model=none"])
    logging.getLogger("bt.test").warning("The group %s is small.", "a\x1b]0;b\x07\x9b2J\rç")
    assert capsys.readouterr().err.endswith(r"The group a\x1b]0;b\x07\x9b2J\rç is small." + "\n")


def test_a_failed_write_is_named_however_it_is_wrapped():
    database = sqlite3.connect(":memory:")
    database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(sqlite3.OperationalError) as full:
        database.execute("CREATE TABLE runs (name)")
    wrapped = RuntimeError("(sqlite3.OperationalError)")
    wrapped.__cause__ = full.value
    assert explain(wrapped).startswith("The disk is full.")
