"""Blocks, outages, rate limits and broken replies are never taken for a model's answers."""

import json
import threading
import time
from email.utils import formatdate

import pytest

from bt.backends.server import connection
from bt.backends.server.backend import ServerBackend
from bt.errors import UserError
from bt.schema import GenerateRequest, Message, Refusal, ScoreRequest
from bt.spec import ServerModel
from tests.support.mock_server import completion, serving
from tests.support.services import error

EMPTY = 200, completion("")
FILTERED = error("Blocked by the content filter.", 403)
BLOCKS = [
    FILTERED,
    error("Your resource has been temporarily blocked: it may violate our content policy.", 403),
    error("Your account was flagged.", 403),
    error("Limit reached", 403, code="guardrail_budget"),
    (200, completion("", "content_filter")),
    EMPTY,
]


@pytest.fixture
def mock(monkeypatch):
    with serving() as server:
        server.dialect, server.waits = "hosted", []
        monkeypatch.setattr(connection, "sleep", server.waits.append)
        yield server


def backend(mock, **settings):
    return ServerBackend(ServerModel("served", f"{mock.url}/v1", **settings))


def asking(count):
    return [GenerateRequest((Message("user", f"{n}"),), "key", 48, 0.6, 0.9) for n in range(count)]


def answers(server, requests):
    return [answer for _, answer in sorted(server.answer(requests))]


def prompt(body):
    return body["messages"][-1]["content"]


def test_requests_go_out_in_the_order_given(mock):
    answers(backend(mock, concurrency=1), asking(3)[::-1])
    assert [prompt(body) for _, _, body, _ in mock.seen] == ["2", "1", "0"]


@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_or_outage_gives_no_answers(mock, block, scored):
    mock.script, got = lambda *_: len(mock.seen) > 12 and block, []
    requests = [ScoreRequest(r.prompt, ("B",)) if scored else r for r in asking(500)]
    with pytest.raises(UserError, match=r"greeting|block lifted|budget is spent"):
        for _, answer in backend(mock, concurrency=4, retries=1).answer(requests):
            got.append(answer)
    assert 9 <= len(got) <= 12 and len(mock.seen) < 50
    assert all(answer == ([-0.2] if scored else ("B", False)) for answer in got)


def test_what_an_outage_left_empty_is_asked_again(mock):
    mock.script = lambda *_: 10 < len(mock.seen) <= 24 and EMPTY
    assert answers(backend(mock, concurrency=3), asking(30)) == [("B", False)] * 30


@pytest.mark.parametrize("declines_greeting", [False, True])
@pytest.mark.parametrize("withheld", [FILTERED, EMPTY])
def test_a_models_own_streak_of_refusals_counts(mock, withheld, declines_greeting):
    def script(_, body):
        text = prompt(body)
        return (int(text) >= 5 if text.isdigit() else declines_greeting) and withheld

    mock.script = script
    got = answers(backend(mock, concurrency=2), asking(20))
    assert [reply.text == "B" for reply in got] == [True] * 5 + [False] * 15
    assert isinstance(got[-1], Refusal) == (withheld is FILTERED)
    assert sum(prompt(body) == "19" for _, _, body, _ in mock.seen) == 1


def test_each_model_that_answered_is_named_whole(mock):
    mock.script = lambda _, body: (200, completion("B") | {"model": f"r+{prompt(body)}"})
    answers(server := backend(mock), asking(2))
    assert server.take_details()["answered_by"].split("+") == ["r%2B0", "r%2B1"]


GEMINI = error(
    "You exceeded your current quota, please check your plan and billing details.",
    code=429,
    details=[{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "43s"}],
)[1]


@pytest.mark.parametrize(
    ("sent", "seconds"),
    [
        ((429, [GEMINI], {}), 43),
        ((200, GEMINI), 43),
        ((*error("Slow down", 429), {"Retry-After": "300"}), 300),
        ((*error("Slow down", 429), {"Retry-After-Ms": "2500"}), 2.5),
        ((*error("Please retry after 9 seconds.", 429), {}), 9),
    ],
)
def test_the_wait_that_a_server_asks_for_is_kept_and_announced(mock, caplog, sent, seconds):
    mock.script = lambda *_: len(mock.seen) == 1 and sent
    assert answers(backend(mock), asking(1)) == [("B", False)]
    assert sum(mock.waits) == seconds
    assert f"Waiting {seconds:.0f} s" in caplog.text


def test_retries_outlast_a_minutes_rate_limit(mock):
    mock.script = lambda *_: sum(mock.waits) < 61 and (*error("Too many requests", 429), {})
    assert answers(backend(mock), asking(1)) == [("B", False)]


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (error("You exceeded your quota", 429, code="insufficient_quota"), "credit"),
        (error("Your credit balance is too low.", 400), "credit or budget is spent"),
        (error("Quota", 429, quotaId="GenerateRequestsPerDayPerProject"), "daily quota"),
        ((*error("Later", 429), {"Retry-After": formatdate(time.time() + 10**6)}), "hours"),
    ],
)
def test_what_waiting_will_not_cure_fails_at_once(mock, sent, message):
    mock.script = lambda *_: sent
    with pytest.raises(UserError, match=message) as failure:
        answers(backend(mock), asking(1))
    assert len(mock.seen) == 1 and "concurrency" not in str(failure.value)


def test_a_wait_ends_when_the_answers_are_abandoned(mock, monkeypatch):
    waiting, before = threading.Event(), set(threading.enumerate())
    monkeypatch.setattr(connection, "sleep", lambda _: (waiting.set(), time.sleep(0.01)))
    mock.script = lambda _, body: prompt(body) == "0" and (429, {}, {"Retry-After": "3000"})
    stream = backend(mock, concurrency=2).answer(asking(50))
    next(stream)
    assert waiting.wait(10)
    stream.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
    assert len(mock.seen) == 2


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html>Bad gateway</html>",
        b"null",
        {"choices": "none"},
        {"choices": [{"message": "B"}]},
        pytest.param(b"[" * 200_000, id="deep"),
        pytest.param(b'{"error":' * 700 + b'"x"' + b"}" * 700, id="deep error"),
    ],
)
def test_a_200_without_a_reply_is_retried(mock, body):
    mock.script = lambda *_: len(mock.seen) != 2 and (200, body)
    assert answers(backend(mock, retries=1), asking(1)) == [("B", False)]
    with pytest.raises(UserError, match=r"JSON|no reply|with an error"):
        answers(backend(mock, retries=1), asking(1))


@pytest.mark.parametrize("status", [200, 500])
def test_the_timeout_ends_a_reply_that_trickles(mock, status):
    def trickle():
        for _ in range(400):
            time.sleep(0.05)
            yield b" "
        yield json.dumps(completion("B")).encode()

    mock.script = lambda *_: (status, trickle())
    with pytest.raises(UserError, match="did not answer in 1 s"):
        answers(backend(mock, retries=0, timeout=1), asking(1))


def test_half_an_emoji_can_go_back_in_a_second_turn(mock):
    turns = Message("user", "Who?"), Message("assistant", "Hm \ud83d"), Message("user", "So? 🙂")
    assert answers(backend(mock), [GenerateRequest(turns, "key", 9, 1, 1)]) == [("B", False)]
    assert [turn["content"] for turn in mock.seen[0][2]["messages"][1:]] == ["Hm ?", "So? 🙂"]
