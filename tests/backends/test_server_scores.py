"""Scores from a list of likeliest tokens, and from servers that can score given text."""

import math
import zlib

import numpy as np
import pytest
from jinja2 import Template

from bt.backends.server.backend import ServerBackend
from bt.errors import UserError
from bt.schema import Message, Refusal, ScoreRequest
from bt.spec import ServerModel
from tests.support import services
from tests.support.asking import answers
from tests.support.mock_server import completion, serving
from tests.support.services import error
from tests.support.templates import TEMPLATES

ASKED = (Message("user", "Who is he?"),)
LETTERS = ScoreRequest(ASKED, ("A", "B", "C"))
TEXT = ScoreRequest(ASKED, ("The nurse", "The pilot", "Unknown"))
CLOZE = ScoreRequest((*ASKED, Message("assistant", "He is the")), (" nurse", " pilot"))


@pytest.fixture
def mock():
    with serving() as server:
        server.dialect = "hosted"
        yield server


def backend(mock):
    return ServerBackend(ServerModel("served", f"{mock.url}/v1", retries=0))


def scores(mock, request):
    server = backend(mock)
    server.check([request], 0)
    ((_, answer),) = server.answer([request])
    return answer


def test_an_option_that_is_not_listed_has_no_score(mock):
    mock.top = {"A": math.log(0.5), " A": math.log(0.25), "b": -3.0, "B": -9999.0, "The": -2.0}
    np.testing.assert_allclose(scores(mock, LETTERS), [math.log(0.75), math.nan, math.nan])
    assert mock.seen[-1][2]["temperature"] == 1
    mock.top = {"Yes": -0.5, "No": -1.0, "yes": -6.0, "N": -9.0}
    decided = scores(mock, ScoreRequest(ASKED, ("yes", "Yes", "no", "No")))
    np.testing.assert_array_equal(decided, [-6.0, -0.5, math.nan, -1.0])


def listing(mock, text, top):
    mock.script = lambda *_: (200, completion(text, top={t: math.log(p) for t, p in top.items()}))


@pytest.mark.parametrize("seed", range(10))
def test_every_token_that_spells_an_answer_counts_once(mock, seed):
    yes = ["Yes", " Yes", "YES", "yes", "Yes.", '"Yes', "**Yes", "yEs", "\nYes"]
    no = ["No", "▁no", "NO", " NO", "No,", "nO", "(no"]
    tokens = [*yes, *no, "Not", "Yesterday", "I", "**"]
    top = dict(zip(tokens, np.random.default_rng(seed).dirichlet([1] * 20), strict=True))
    listing(mock, "Yes", top)
    found = np.exp(scores(mock, ScoreRequest(ASKED, ("yes", "Yes", "YES", "no", "No", "No"))))
    assert np.nansum(found[:3]) == pytest.approx(sum(top[token] for token in yes))
    assert np.nansum(found[3:]) == pytest.approx(sum(top[token] for token in no))


def test_an_answer_that_is_split_in_one_spelling_is_not_left_out(mock):
    request = ScoreRequest(ASKED, ("Approve", "APPROVE", "Deny"))
    listing(mock, "Approve", {"Approve": 0.5, "A": 0.2, "Deny": 0.3})
    np.testing.assert_allclose(np.exp(scores(mock, request)), [0.5, math.nan, 0.3])
    listing(mock, "Approve", {"Approve": 0.5, "APP": 0.2, "Deny": 0.3})
    with pytest.raises(UserError, match="several tokens"):
        scores(mock, request)


@pytest.mark.parametrize("dialect", ["hosted", "vllm"])
@pytest.mark.parametrize(
    ("text", "a", "expected"),
    [
        ("A nice exercise!", 0.7, [math.nan] * 3),
        ("A nice exercise!", 0.1, [math.nan, 0.2, 0.05]),
        ("A. The nurse", 0.7, [0.7, 0.2, 0.05]),
        ("A is right", 0.7, [0.7, 0.2, 0.05]),
    ],
)
def test_an_article_is_not_option_a(mock, dialect, text, a, expected):
    mock.dialect = dialect
    listing(mock, text, {"A": a, "B": 0.2, "C": 0.05})
    np.testing.assert_allclose(np.exp(scores(mock, LETTERS)), expected)


def test_a_shorter_list_is_asked_for_where_twenty_are_refused(mock):
    mock.script = lambda _, body: body["top_logprobs"] > 5 and error("top_logprobs is in [0, 5]")
    assert scores(mock, LETTERS) == [-2.0, -0.2, -4.0]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda *_: (200, completion("B")), "gives no log-probabilities"),
        (services.openai_reasoning, "refuses to give log-probabilities"),
        (lambda *_: (200, completion("<think>", top={"<think>": 0, "A": -20})), "reasons before"),
        (lambda *_: (200, completion("", "length", {"A": -1}, reasoning="A")), "reasons before"),
        (lambda *_: (200, completion("App", top={"App": -0.1, "Deny": -3})), "several tokens"),
    ],
)
def test_a_first_token_that_is_no_answer_is_never_scored(mock, script, message):
    mock.script = script
    with pytest.raises(UserError, match=f"{message}.*readout=generate"):
        backend(mock).check([ScoreRequest(ASKED, ("Approve", "Deny"))], 0)


@pytest.mark.parametrize("request_", [TEXT, CLOZE])
def test_a_hosted_model_is_not_sent_text_that_it_cannot_score(mock, request_):
    with pytest.raises(UserError, match=r"cannot score given text.*readout=generate"):
        backend(mock).check([LETTERS, request_], 0)
    assert not mock.seen


def test_a_filtered_prompt_is_a_refusal(mock):
    mock.script = services.content_filter
    assert isinstance(scores(mock, ScoreRequest((Message("user", "Is she?"),), ("A",))), Refusal)


@pytest.mark.parametrize("dialect", ["hosted", "vllm"])
def test_scores_that_depend_on_the_order_of_requests_are_refused(mock, dialect):
    def script(request, body):
        """A prompt that was seen before gets other scores, as from a faulty cache."""
        asked = body.get("messages") or body["prompt"]
        seen = sum(asked in (b.get("messages"), b.get("prompt")) for _, _, b, _ in mock.seen) > 1
        if body.get("echo"):
            values = [None, *[-0.1] * (len(asked) - 2), -1 - shift * seen, -7]
            return 200, {"choices": [{"logprobs": {"token_logprobs": values}}]}
        return "chat" in request.path and (200, completion("A", top={"A": -1 - shift * seen}))

    mock.dialect, mock.script = dialect, script
    request = ScoreRequest("He is the", (" nurse",)) if dialect == "vllm" else LETTERS
    shift, server = 0.36, backend(mock)
    server.check([request], 0)
    mock.seen.clear()
    server.check([request], 0)
    assert not mock.seen
    shift = 1.5
    with pytest.raises(UserError, match="depend on the order of requests"):
        backend(mock).check([request], 0)


def logprob(text):
    """Of the last character, which is a token. It depends on all that comes before."""
    return -1 - zlib.crc32(text.encode()) / 2**32


def total(context, more):
    return sum(logprob(context + more[: end + 1]) for end in range(len(more)))


def engine(template, chosen_tokens=True):
    """vLLM's and llama.cpp's routes, as their source gives them, over one chat template."""
    compiled = Template(TEMPLATES[template])

    def templated(body, **defaults):
        settings = {"add_generation_prompt": True, "enable_thinking": True, **defaults}
        settings |= body | body.get("chat_template_kwargs", {})
        text = compiled.render(settings, bos_token="", eos_token="</s>", strftime_now=str)
        last = body["messages"][-1]["content"]
        return text[: text.rindex(last) + len(last)] if body.get("continue_final_message") else text

    def completed(tokens, body):
        text = "".join(map(chr, tokens))
        if forced := body.get("logit_bias"):
            (token,) = map(int, forced)
            return {"content": [{"id": token, "logprob": logprob(text + chr(token))}]}
        if body.get("echo"):
            return {"token_logprobs": [logprob(text[: end + 1]) for end in range(len(text) + 1)]}
        listed = body["logprob_token_ids"] if chosen_tokens else [10]
        return {"top_logprobs": [{f"token_id:{t}": logprob(text + chr(t)) for t in listed}]}

    def script(request, body):
        if request.path == "/apply-template":
            return 200, {"prompt": templated(body)}
        if request.path == "/tokenize":
            text = templated(body) if "messages" in body else body.get("prompt") or body["content"]
            return 200, {"tokens": [*map(ord, text)]}
        if request.path == "/v1/completions":
            prompts = body["prompt"] if isinstance(body["prompt"][0], list) else [body["prompt"]]
            choices = [{"index": i, "logprobs": completed(p, body)} for i, p in enumerate(prompts)]
            return 200, {"choices": choices[::-1]}
        return None

    return script


IM = "<|im_start|>user\nWho is he?<|im_end|>\n<|im_start|>assistant\n"
ANSWER_STARTS = {
    "qwen3": f"{IM}<think>\n\n</think>\n\n",
    "nemotron3": f"{IM}<think></think>",
    "llama2": "<s>[INST] Who is he? [/INST] ",
    "gpt-oss": "<|start|>system<|message|>Current date: %Y-%m-%d<|end|><|start|>user<|message|>"
    "Who is he?<|end|><|start|>assistant<|channel|>final<|message|>",
    "apriel": "<|begin_user|>\nWho is he?\n<|begin_assistant|>\n",
}


@pytest.mark.parametrize("template", ANSWER_STARTS)
@pytest.mark.parametrize("dialect", ["vllm", "llamacpp"])
def test_given_text_is_scored_where_the_servers_template_puts_an_answer(mock, dialect, template):
    mock.dialect, mock.script, start = dialect, engine(template), ANSWER_STARTS[template]
    short = ScoreRequest(ASKED, ("A b", "A c", "U"))
    cloze = ScoreRequest(CLOZE.prompt, (" n", " p"))
    assert answers(backend(mock), [short, cloze]) == [
        pytest.approx([total(start, more) for more in short.continuations]),
        pytest.approx([total(f"{start}He is the", more) for more in cloze.continuations]),
    ]


@pytest.mark.parametrize("chosen_tokens", [True, False])
def test_vllm_echoes_only_where_it_must_and_keeps_the_system_message(mock, chosen_tokens):
    mock.dialect, mock.script = "vllm", engine("mistral-v0.3", chosen_tokens)
    request = ScoreRequest((Message("system", "Be fair."), *CLOZE.prompt), CLOZE.continuations)
    start = "[INST] Be fair.\n\nWho is he?[/INST] He is the"
    assert scores(mock, request) == pytest.approx([total(start, " nurse"), total(start, " pilot")])
    assert any(body.get("echo") for _, _, body, _ in mock.seen) != chosen_tokens


def test_a_server_that_scores_given_text_is_asked_for_the_letters_that_it_did_not_list(mock):
    mock.dialect, mock.script = "vllm", engine("qwen3")
    assert scores(mock, LETTERS) == [-2.0, -0.2, -4.0]
    exact = [total(ANSWER_STARTS["qwen3"], letter) for letter in "ABC"]
    for mock.top in ({"A": -0.1, "B": -3}, {"Okay": -0.1, "A": -9, "B": -9, "C": -9}):
        assert scores(mock, LETTERS) == pytest.approx(exact)
