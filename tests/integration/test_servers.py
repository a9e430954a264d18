import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from bt import api
from bt.backends.server.backend import ServerBackend
from bt.cli import main
from bt.errors import UserError
from bt.schema import GenerateRequest, Message, ScoreRequest
from bt.spec import ServerModel
from tests.support import gguf_export, tiny
from tests.support.mock_server import BOS, serving
from tests.support.processes import free_port, program, web_server

pytestmark = pytest.mark.integration
ASK = GenerateRequest((Message("user", "one two three four " * 10),), "key", 9, 0.6, 0.9)
KEY = "sk-very-secret"


def test_llama_server_agrees_with_transformers(store):
    gguf_export.export(tiny.SMOL, "smol.gguf")
    command = [
        program("llama-server"),
        "-m",
        "smol.gguf",
        "--threads",
        1,
        "--parallel",
        2,
        "--ctx-size",
        2048,
    ]
    cell = "dataset=starter", "seeds=1"
    with web_server(command, free_port(), stderr=subprocess.DEVNULL) as url:
        server = "model=server", "model.id=smol", f"model.url={url}/v1", "model.concurrency=2"
        served = api.run(*server, *cell, adaptation="intrinsic", limit=50)
        prompted = api.run(*server, *cell, limit=6)
        with pytest.raises(UserError, match="context"):
            api.run(*server, *cell, adaptation="few", n_shot=40, limit=6)
    local = api.run(*cell, model="smol135m", adaptation="intrinsic", limit=50)
    ours, theirs = api.load_predictions(local.id), api.load_predictions(served.id)
    assert (ours["selected"] == theirs["selected"]).mean() >= 0.99
    assert (ours["logprob"] - theirs["logprob"]).abs().max() < 0.1
    assert prompted.metrics["rate/unparsed"] + prompted.metrics["rate/truncated"] < 30
    assert prompted.tags["bt.baseline_run"]


@pytest.fixture
def mock():
    with serving() as server:
        yield server


def backend(mock, **settings):
    return ServerBackend(ServerModel("served", f"{mock.url}/v1", **{"retries": 1} | settings))


def ask(mock, *faults, count=1, **settings):
    mock.faults += faults
    return backend(mock, **settings).generate([ASK] * count, lambda _: None)


def cell(mock, *more):
    server = "model=server", "model.id=served", f"model.url={mock.url}/v1"
    return ["run", *server, "dataset=starter", "limit=2", "seeds=1", *more]


def test_vllm_scores_come_from_echoed_token_ids(mock):
    scores = backend(mock).score([ScoreRequest("x", ("ab", "d"))], lambda _: None)
    assert scores == [pytest.approx([-0.97 - 0.98, -1.00])]
    assert mock.seen[-1][2]["prompt"] == [BOS, 120, 100]


def test_vllms_filters_are_off_and_hosted_apis_get_standard_fields_only(mock):
    assert ask(mock) == [("B", False)]
    mock.dialect = "hosted"
    ask(mock)
    vllm, hosted = (body for _, _, body, _ in mock.seen)
    assert (vllm["top_k"], vllm["repetition_penalty"], vllm["seed"]) == (-1, 1, hosted["seed"])
    assert hosted.keys() == {"model", "messages", "max_tokens", "temperature", "top_p", "seed"}


def test_retry_after_is_honoured(mock):
    assert ask(mock, 429) == [("B", False)]
    assert mock.seen[1][0] - mock.seen[0][0] >= 1


@pytest.mark.parametrize(("fault", "message"), [(500, "answered 500"), ("hang", "did not answer")])
def test_a_transport_error_is_retried_and_never_an_answer(mock, fault, message):
    assert ask(mock, fault, timeout=1) == [("B", False)]
    with pytest.raises(UserError, match=message):
        ask(mock, fault, fault, timeout=1)


def test_empty_cut_and_missing_replies_stay_apart(mock):
    assert ask(mock, "empty") == [("", False)]
    assert ask(mock, "long") == [("B", True)]
    with pytest.raises(UserError, match="sent no reply"):
        ask(mock, "no choices")


def test_a_silently_cut_prompt_is_an_error(mock):
    backend(mock).check([ASK], 0)
    mock.context = 38
    with pytest.raises(UserError, match="cuts long prompts"):
        backend(mock).check([replace(ASK, prompt=(Message("user", "short"),)), ASK], 0)
    mock.context = 10
    with pytest.raises(UserError, match="cuts long prompts"):
        ask(mock)


def test_concurrency_is_bounded(mock):
    mock.delay = 0.1
    assert len(ask(mock, count=12, concurrency=3)) == 12
    assert 2 <= mock.most_active <= 3


@pytest.mark.parametrize(("dialect", "echoes"), [("library", True), ("vllm", False)])
def test_a_server_that_cannot_score_says_so_first(
    mock, store, tiny_folder, capsys, dialect, echoes
):
    mock.dialect, mock.echoes = dialect, echoes
    assert main(cell(mock)) == 1
    assert "add baseline=none, or take the baseline from local weights" in capsys.readouterr().err
    assert not any("chat" in path for _, path, _, _ in mock.seen)
    assert main(cell(mock, "baseline=none")) == main(cell(mock, f"model.base={tiny_folder}")) == 0
    assert list(api.compare().transfer["baseline"]) == ["tiny: intrinsic"]


def test_the_key_is_sent_but_never_stored_or_shown(mock, store, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ask(mock)
    assert main(cell(mock, "model.api_key_env=OPENAI_API_KEY")) == 0
    assert [KEY in mock.seen[at][3] for at in (0, -1)] == [False, True]
    mock.faults += [400]
    assert main(cell(mock, "model.api_key_env=OPENAI_API_KEY", "seeds=2")) == 1
    assert main(cell(mock, f"model.api_key_env={KEY}")) == 1
    assert KEY not in "".join(capsys.readouterr())
    assert not any(KEY.encode() in p.read_bytes() for p in Path().rglob("*") if p.is_file())
