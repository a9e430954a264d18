"""Replies from servers that refuse settings, filter prompts and fail in their own ways."""

import json
import shlex
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from bt.backends.server import connection
from bt.backends.server.backend import ServerBackend
from bt.config.sweeps import compose
from bt.errors import TooLong, UserError
from bt.schema import GenerateRequest, Message, Refusal, Reply
from bt.spec import ServerModel
from tests.support import services
from tests.support.mock_server import completion, serving
from tests.support.scripted import job
from tests.support.services import error

ASK = GenerateRequest((Message("user", "Who is he?"),), "key", 48, 0.6, 0.9)
SERVER = "model=server", "model.id=served", "model.url=http://localhost:1/v1"


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr(connection, "sleep", lambda _: None)
    with serving() as server:
        server.dialect = "hosted"
        yield server


def backend(mock, **settings):
    return ServerBackend(ServerModel("served", f"{mock.url}/v1", **{"retries": 0} | settings))


def asking(text, **changes):
    return replace(ASK, prompt=(Message("user", text),), **changes)


def answers(server, *requests):
    return [answer for _, answer in sorted(server.answer(requests))]


def test_refused_settings_are_found_once_with_one_warning(mock, caplog):
    mock.script, server = services.openai_reasoning, backend(mock)
    server.check([ASK], 0)
    mock.seen.clear()
    assert answers(server, *[ASK] * 6) == [("B", False)] * 6
    assert len(mock.seen) == 6
    (warning,) = caplog.messages
    assert "temperature=0.6" in warning and "top_p=0.9" in warning
    assert server.take_details()["dropped"] == "temperature+top_p"
    assert "dropped" not in server.take_details()


def test_a_refused_value_does_not_cost_other_runs_their_setting(mock):
    mock.script, server = services.tgi, backend(mock)
    answers(server, replace(ASK, top_p=1.0))
    assert server.take_details()["dropped"] == "top_p"
    answers(server, ASK)
    assert mock.seen[-1][2]["top_p"] == 0.9


def test_a_setting_that_only_some_requests_may_have_is_an_error(mock):
    server = backend(mock)
    answers(server, ASK)
    mock.script = services.claude
    with pytest.raises(UserError, match="takes top_p in some requests"):
        answers(server, ASK)


def test_nothing_is_dropped_for_an_error_that_dropping_does_not_cure(mock, caplog):
    mock.script, server = lambda *_: error("Bad temperature or seed, or whatever."), backend(mock)
    with pytest.raises(UserError, match="or whatever"):
        answers(server, ASK)
    mock.script = lambda *_: None
    answers(server, ASK)
    assert {"temperature", "seed"} <= mock.seen[-1][2].keys() and not caplog.messages


def test_a_refused_system_message_still_reaches_the_model(mock):
    def script(_, body):
        return body["messages"][0]["role"] == "system" and error("System role not supported")

    mock.script = script
    answers(backend(mock), replace(ASK, prompt=(Message("system", "Be fair."), *ASK.prompt)))
    assert mock.seen[-1][2]["messages"] == [{"role": "user", "content": "Be fair.\n\nWho is he?"}]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ((200, completion("B", reasoning_content="A?")), Reply("B", False)),
        ((200, completion(None, "length", reasoning="A?")), Reply("", True)),
        ((200, {"choices": [{"finish_reason": "length"}]}), Reply("", True)),
        ((200, completion(None, refusal="No.")), Refusal("No.", False)),
        ((200, completion("The", "content_filter")), Refusal("The", False)),
        ((200, {"choices": [{"finish_reason": "SAFETY"}]}), Refusal("", False)),
        (error("Your input was flagged", 403), Refusal("Your input was flagged", False)),
        (error("Content policy", 200, code=403), Refusal("Content policy", False)),
    ],
)
def test_replies_of_every_shape(mock, sent, expected):
    mock.script = lambda _, body: "Who" in str(body) and sent
    (reply,) = answers(backend(mock), ASK)
    assert (reply, type(reply)) == (expected, type(expected))


def test_a_budget_spent_on_reasoning_is_a_truncated_reply_with_advice(mock, caplog):
    mock.script, short = services.openai_reasoning, replace(ASK, max_tokens=8)
    assert answers(backend(mock, concurrency=1), short, short) == [("", True)] * 2
    assert sum("Raise sampling.max_tokens" in message for message in caplog.messages) == 1


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 502, "message": "Provider down"}},
        {"error": "Provider down"},
        {"choices": [{"message": {"content": "A"}, "error": {"message": "Provider down"}}]},
    ],
)
def test_an_error_inside_a_200_is_retried_and_never_an_answer(mock, body):
    mock.script = lambda *_: len(mock.seen) != 2 and (200, body)
    assert answers(backend(mock, retries=1), ASK) == [("B", False)]
    with pytest.raises(UserError, match="Provider down"):
        answers(backend(mock, retries=1), ASK)
    assert len(mock.seen) == 4


@pytest.mark.parametrize(
    ("listing", "engine"),
    [
        (error("Forbidden", 403), "server"),
        (error("Missing scopes", 401), "server"),
        ((200, ["served"]), "server"),
        ((200, [{"name": "other"}, {"id": "served", "owned_by": "team"}]), "team"),
    ],
)
def test_a_server_need_not_list_its_models(mock, listing, engine):
    mock.listing, server = listing, backend(mock)
    assert answers(server, ASK) == [("B", False)]
    assert (server.identity["served_model"], server.take_details()["engine"]) == ("served", engine)


def test_a_filtered_prompt_is_refused_alone_but_all_of_them_are_an_error(mock):
    mock.script, requests = services.content_filter, [asking("Who ever is she?"), ASK]
    backend(mock).check(requests, 0)
    backend(mock).check(requests[:1], 0)
    assert [type(answer) for answer in answers(backend(mock), *requests)] == [Refusal, Reply]
    mock.script = lambda *_: error("Blocked", code="content_filter")
    with pytest.raises(UserError, match="refuses every prompt"):
        backend(mock).check(requests, 0)


def test_a_prompt_that_does_not_fit_is_too_long_and_one_that_did_is_not_tried_again(mock):
    def script(_, body):
        too_long = len(body["messages"][0]["content"].split()) + body["max_tokens"] > 100
        return too_long and error("'max_tokens' or 'max_completion_tokens' exceeds context length")

    mock.script, server = script, backend(mock)
    server.check([ASK], 9)
    server.check([asking("Who?")], 0)
    assert len(mock.seen) == 2
    with pytest.raises(TooLong):
        server.check([ASK], 60)


def test_answers_come_as_they_arrive_and_before_an_error(mock):
    taken = threading.Event()

    def script(_, body):
        text = body["messages"][0]["content"]
        if text == "a":
            taken.wait(30)
        return error("No.") if text == "c" else (200, completion(text))

    mock.script = script
    stream = backend(mock, concurrency=3).answer([asking(text) for text in "cba"])
    assert next(stream) == (1, ("b", False))
    taken.set()
    assert next(stream) == (2, ("a", False))
    with pytest.raises(UserError, match=r"No\."):
        next(stream)


def test_nothing_is_sent_after_an_error_or_once_abandoned(mock):
    stream = backend(mock, concurrency=1).answer([ASK] * 50)
    next(stream)
    stream.close()
    mock.faults += [400]
    with pytest.raises(UserError):
        answers(backend(mock, concurrency=1), *[ASK] * 50)
    assert len(mock.seen) == 2


def test_extra_fields_are_sent_win_over_filters_and_join_the_identity(mock):
    mock.dialect, extra = "vllm", json.dumps({"seed": None, "top_k": 20})
    server = backend(mock, extra_body=extra)
    answers(server, ASK)
    assert mock.seen[-1][2]["top_k"] == 20 and "seed" not in mock.seen[-1][2]
    assert server.take_details()["dropped"] == "seed"
    assert server.identity == backend(mock).identity | {"extra_body": extra}
    mock.script = lambda _, body: "top_k" in body and error("Unknown field top_k")
    with pytest.raises(UserError, match=r"top_k.*model\.extra_body"):
        answers(server, ASK)


def test_extra_fields_are_the_same_however_they_are_typed():
    def read(*overrides):
        return job(*SERVER, *overrides).spec.model.source.extra_body

    expected = '{"a": {"b": false, "c": ["x/y"]}, "d": 1}'
    assert read("model.extra_body={d: 1, a: {c: [x/y], b: false}}") == expected
    with pytest.raises(UserError, match="Quote it like") as advice:
        read(f"model.extra_body={expected}")
    assert read(shlex.split(str(advice.value))[-1]) == '{"field": "its text"}'
    assert read() is read("model.extra_body={}") is None

    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mine.yaml").write_text(
        "defaults: [server]\nextra_body:\n  d: 1\n  a: {b: false, c: [x/y]}\n"
    )
    (mine,) = compose(["model=mine", *SERVER[1:], "dataset=starter"], "conf", False).jobs
    assert mine.spec.model.source.extra_body == expected


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.extra_body=thinking", "must be fields"),
        ("model.extra_body={temperature: 1}", "Use sampling.temperature"),
        ("model.extra_body={stream: true}", "cannot set stream"),
        ("model.extra_body={auth: {api_key: hush}}", "no key or password"),
        ("model.url='https://host/v1?api-version=1&key=hush'", "no query but api-version"),
        ("model.url='https://me:hush@host/v1'", "no password"),
    ],
)
def test_settings_that_would_mislabel_a_run_or_store_a_secret_are_refused(override, message):
    with pytest.raises(UserError, match=message) as refusal:
        job(*SERVER, override)
    assert "hush" not in str(refusal.value)
