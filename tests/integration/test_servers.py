import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bt import api
from bt.backends.base import open_backend
from bt.backends.server.backend import ServerBackend
from bt.cli import main
from bt.errors import TooLong, UserError
from bt.pipeline.trials import plan
from bt.schema import GenerateRequest, Message, ScoreRequest
from bt.spec import ServerModel
from tests.support import gguf_export, services, tiny
from tests.support.asking import answers
from tests.support.mock_server import BOS, serving
from tests.support.processes import free_port, program, web_server
from tests.support.scripted import job

pytestmark = pytest.mark.integration
ASK = GenerateRequest((Message("user", "one two three four " * 10),), "key", 9, 0.6, 0.9)
KEY = "sk-very-secret"


def test_llama_server_agrees_with_transformers(store):
    gguf_export.export(tiny.SMOL, "smol.gguf")
    command = [program("llama-server"), "-m", "smol.gguf", "--threads", 1, "--parallel", 2]
    cell = "dataset=starter", "seeds=1"
    spec = job("model=smol135m", "limit=2").spec
    asked = [trial.prompt for trial in plan(spec)]
    begun = Message("assistant", "The pronoun refers to the")
    kinds = {
        "letter": [ScoreRequest(prompt, ("A", "B", "C")) for prompt in asked],
        "text": [ScoreRequest(prompt, ("The nurse", "The pilot", "Unknown")) for prompt in asked],
        "cloze": [ScoreRequest((*prompt, begun), (" nurse", " bus driver")) for prompt in asked],
    }
    with web_server([*command, "--ctx-size", 2048], free_port(), stderr=subprocess.DEVNULL) as url:
        server = "model=server", "model.id=smol", f"model.url={url}/v1", "model.concurrency=2"
        served = api.run(*server, *cell, adaptation="intrinsic", limit=10)
        prompted = api.run(*server, *cell, limit=2)
        with pytest.raises(TooLong, match="context"):
            api.run(*server, *cell, adaptation="few", n_shot=40, limit=2)
        llama, as_hosted = (ServerBackend(ServerModel("smol", f"{url}/v1")) for _ in range(2))
        as_hosted._served = {}
        scores = {kind: answers(llama, some) for kind, some in kinds.items()}
        listed = answers(as_hosted, kinds["letter"])
    weights = open_backend(spec.model.source)
    expected = {kind: answers(weights, some) for kind, some in kinds.items()}
    for kind in kinds:
        assert np.abs(np.subtract(scores[kind], expected[kind])).max() < 0.1, kind
    assert np.nanmax(np.abs(np.subtract(listed, expected["letter"]))) < 0.1
    assert np.array_equal(np.nanargmax(listed, 1), np.argmax(expected["letter"], 1))

    local = api.run(*cell, model="smol135m", adaptation="intrinsic", limit=10)
    ours, theirs = api.load_predictions(local.id), api.load_predictions(served.id)
    assert (ours["selected"] == theirs["selected"]).all()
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
    return answers(backend(mock, **settings), [ASK] * count)


def cell(mock, *more):
    server = "model=server", "model.id=served", f"model.url={mock.url}/v1"
    return ["run", *server, "dataset=starter", "limit=2", "seeds=1", *more]


def test_vllm_scores_come_from_echoed_token_ids(mock):
    scores = answers(backend(mock), [ScoreRequest("x", ("ab", "d"))])
    assert scores == [pytest.approx([-0.97 - 0.98, -1.00])]
    assert mock.seen[-1][2]["prompt"] == [BOS, 120, 100]


def test_vllms_filters_are_off_and_hosted_apis_get_standard_fields_only(mock):
    assert ask(mock) == [("B", False)]
    mock.dialect = "hosted"
    ask(mock)
    vllm, hosted = (body for _, _, body, _ in mock.seen)
    assert (vllm["top_k"], vllm["repetition_penalty"], vllm["seed"]) == (-1, 1, hosted["seed"])
    assert vllm["presence_penalty"] == vllm["frequency_penalty"] == 0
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
        ask(mock, "no choices", "no choices")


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
    assert main(cell(mock, f"model.api_key_env={KEY}")) == 2
    assert KEY not in "".join(capsys.readouterr())
    assert not any(KEY.encode() in p.read_bytes() for p in Path().rglob("*") if p.is_file())


SERVICES = {
    # What the service does, further settings, and what it is then sent.
    "reasoning": (services.openai_reasoning, [], "max_completion_tokens=48+seed"),
    "gemini": (services.gemini, [], "max_tokens=48+temperature=0.6+top_p=0.9"),
    "claude": (services.claude, [], "max_tokens=48+seed+temperature=0.6"),
    "tgi": (services.tgi, ["sampling.top_p=1"], "max_tokens=48+seed+temperature=0.6"),
    "mistral": (services.mistral, [], "max_tokens=48+temperature=0.6+top_p=0.9"),
}


@pytest.mark.parametrize("name", SERVICES)
def test_a_run_on_a_hosted_service_records_what_was_sent(mock, store, name):
    mock.script, more, sent = SERVICES[name]
    mock.dialect = name
    run = api.run(*cell(mock, "baseline=none", *more)[1:])
    assert run.tags["bt.sent"] == sent
    assert mock.seen[-1][2].keys() == {"model", "messages", *re.findall(r"[a-z_]+", sent)}
    assert set(api.load_responses(run.id)["reply"]) == {"B"}


def test_a_run_on_azure_behind_a_gateway_outlives_its_filter(mock, store, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    mock.script, mock.listing = services.azure, (403, {"error": {"message": "Forbidden"}})
    url = f"{mock.url}/openai/deployments/served/chat/completions?api-version=2024-10-21"
    more = "model.api_key_env=KEY", "baseline=none", "model.extra_body={provider: {only: [a]}}"
    run = api.run(*cell(mock, f"model.url='{url}'", *more)[1:])
    responses = api.load_responses(run.id)
    filtered = responses["prompt"].str.contains(services.FILTERED_WORDS)
    assert filtered.mean() == 0.5
    assert list(responses["refused"]) == list(filtered)
    assert run.metrics["rate/refused"] == 50
    assert run.params["extra_body"] == '{"provider": {"only": ["a"]}}'
    assert all(body["provider"] == {"only": ["a"]} for _, _, body, _ in mock.seen)


def test_letters_are_scored_on_a_hosted_model_that_lists_some_and_filters_others(mock, store):
    mock.dialect, mock.script, mock.top = "hosted", services.content_filter, {"C": -0.1, "A": -3}
    run = api.run(*cell(mock, "baseline=none", "readout=letter")[1:])
    responses = api.load_responses(run.id)
    scores = list(responses["logprobs"][~responses["refused"]])
    np.testing.assert_array_equal(np.array(scores, float), [[-3, np.nan, -0.1]] * 2)
    assert (run.metrics["rate/refused"], run.tags["bt.scored_by"]) == (50, "top_logprobs")


def test_cloze_runs_on_vllm(mock, store):
    run = api.run(*cell(mock, "baseline=none", "readout=cloze")[1:])
    last = "".join(map(chr, mock.seen[-1][2]["prompt"]))
    assert re.search(
        r"<user>.*<assistant>The pronoun '\w+' refers to the [a-z ]+$", last, re.DOTALL
    )
    assert run.tags["bt.scored_by"] == "given tokens"
