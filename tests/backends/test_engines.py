"""Both engines against one unbatched forward pass at a time."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bt.backends.local import hardware, packed, plain, softmax
from bt.backends.local.backend import LocalBackend
from bt.backends.local.drafts import Draft, Writer, next_draws
from bt.backends.local.sampling import sample
from bt.backends.local.weights import LoadedWeights
from bt.backends.prefix_tree import PrefixTree, Scored
from bt.draws import stream
from bt.schema import GenerateRequest, ScoreRequest
from tests.support import tiny
from tests.support.asking import answers

model_of = cache(tiny.model)
WRITER = Writer(lambda replies: list(map(str, replies)), frozenset(range(1, 120)), 6)
PROMPT = "The baker met the nurse downtown because she lived nearby and"


@st.composite
def prompt_trees(draw):
    """Each sequence branches off an earlier one, so prefixes and duplicates abound."""
    tails = st.lists(st.integers(3, 6), max_size=9)
    sequences = [(7, 8, *draw(tails))]
    for _ in range(draw(st.integers(0, 7))):
        parent = draw(st.sampled_from(sequences))
        sequences.append(parent[: draw(st.integers(2, len(parent)))] + tuple(draw(tails)))
    return sequences


@torch.inference_mode()
def one_by_one(model, tokens, length):
    logprobs = (
        model(input_ids=torch.tensor([tokens], device=model.device)).logits[0].log_softmax(-1)
    )
    return sum(
        logprobs[at - 1, tokens[at]].item() for at in range(len(tokens) - length, len(tokens))
    )


@torch.inference_mode()
def greedy(model, tokens, most):
    written = []
    while len(written) < most:
        token = model(input_ids=torch.tensor([[*tokens, *written]])).logits[0, -1].argmax().item()
        if token in WRITER.stops:
            break
        written.append(token)
    return written


def drafts(prompts, temperature):
    return [
        Draft(prompt, GenerateRequest("", f"key {at % 3}", 2 + at % 5, temperature, 0.9))
        for at, prompt in enumerate(prompts)
    ]


def in_batches(members, size):
    return [members[start : start + size] for start in range(0, len(members), size)]


def passes_at_once(count):
    """Two passes at once is how a GPU is driven."""
    return patch.object(packed, "passes_at_once", lambda _: count)


@pytest.mark.parametrize("kind", tiny.PACKED)
@given(prompt_trees(), st.integers(1, 40), st.integers(1, 8), st.sampled_from([1, 2]))
def test_packed_scores_equal_plain_ones(kind, sequences, budget, batch, depth):
    scored = [Scored(s, min(1 + at % 3, len(s) - 1)) for at, s in enumerate(sequences)]
    model, batches = model_of(kind), in_batches(list(enumerate(scored)), batch)
    expected = [one_by_one(model, *sequence) for sequence in scored]
    with passes_at_once(depth):
        ours = sorted(packed.scores(model, batches, budget, softmax.fused))
    for found in (ours, sorted(plain.scores(model, scored, budget))):
        assert [score for _, score in found] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", tiny.PACKED)
@settings(max_examples=12)
@given(
    prompt_trees(),
    st.integers(1, 20),
    st.integers(1, 80),
    st.sampled_from([0, 0.2, 0.4]),
    st.integers(1, 24),
    st.sampled_from([1, 2]),
)
def test_packed_replies_equal_plain_ones(kind, prompts, budget, room, temperature, batch, depth):
    model, prompts = model_of(kind), sorted(prompts * 3)  # Equal prompts part as they are sampled.
    ours, reference = drafts(prompts, temperature), drafts(prompts, temperature)
    with passes_at_once(depth):
        finished = list(
            packed.replies(model, in_batches(ours, batch), WRITER, budget, room, softmax.fused)
        )
    list(plain.replies(model, reference, WRITER, 200))
    assert sorted(map(id, finished)) == sorted(map(id, ours))
    assert [draft.reply for draft in ours] == [draft.reply for draft in reference]
    if temperature == 0:
        assert ours[-1].tokens == greedy(model, prompts[-1], ours[-1].request.max_tokens)


@given(prompt_trees())
def test_each_distinct_prefix_is_one_node(sequences):
    prefixes = {sequence[:end] for sequence in sequences for end in range(1, len(sequence) + 1)}
    assert len(PrefixTree(sorted(sequences), [1] * len(sequences)).nodes) == len(prefixes)


def backend_of(model, **options):
    return LocalBackend(LoadedWeights(model, tiny.tokenizer()), **options)


def assert_scores_are_right(backend, tolerance=1e-4):
    request = ScoreRequest(PROMPT, (" the baker left", " the nurse", " the construction worker"))
    expected = [one_by_one(backend.model, *s) for s in backend.codec.encode_scored([request])[0]]
    assert answers(backend, [request]) == [pytest.approx(expected, abs=tolerance)]


@pytest.mark.parametrize("kind", tiny.UNPACKABLE)
def test_other_architectures_get_right_answers_by_the_plain_path(kind):
    backend = backend_of(model_of(kind))
    assert_scores_are_right(backend)
    (reply,) = answers(backend, [GenerateRequest(PROMPT, "", 1, 0, 1)])
    (tokens,) = backend.codec.encode([PROMPT])
    best = backend.model(input_ids=torch.tensor([tokens])).logits[0, -1].argmax().item()
    assert [reply.text] == backend.codec.decode([[best]])
    (draft,) = drafts([tokens], 0)
    list(plain.replies(backend.model, [draft], WRITER, 64))
    assert draft.tokens == greedy(backend.model, tokens, 2)
    assert backend.take_details()["engine"] == "plain"


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize(("engine", "used"), [("auto", "packed"), ("plain", "plain")])
def test_the_engine_that_ran_is_recorded(attention, engine, used):
    model = tiny.model()
    model.set_attn_implementation(attention)
    backend = backend_of(model, engine=engine)
    assert_scores_are_right(backend)
    assert backend.take_details()["engine"] == used


def test_the_budget_shrinks_on_out_of_memory():
    backend, sizes = backend_of(tiny.model(), token_budget=256), []

    def small_device(_, ids):
        sizes.append(ids[0].numel())
        if sizes[-1] > 40:
            raise torch.OutOfMemoryError

    requests = [ScoreRequest(f"{n} {PROMPT}", (" he", " she")) for n in range(9)]
    expected = answers(backend, requests)
    backend.model.get_input_embeddings().register_forward_pre_hook(small_device)
    assert torch.allclose(*map(torch.tensor, (answers(backend, requests), expected)))
    assert sizes[0] > 40


def test_a_checkpoints_own_penalties_are_not_applied():
    model = tiny.model()
    expected = greedy(model, (7, 8, 8), 6)
    model.generation_config.update(suppress_tokens=expected, repetition_penalty=9.0)
    draft = Draft((7, 8, 8), GenerateRequest("", "", 6, 0, 1))
    list(plain.replies(model, [draft], WRITER, 64))
    assert draft.tokens == expected != []


@pytest.mark.parametrize(
    ("weights", "temperature", "shares"),
    [
        ([0.5, 0.3, 0.15, 0.05], 1, [0.5 / 0.95, 0.3 / 0.95, 0.15 / 0.95, 0]),
        ([0.5, 0.3, 0.15, 0.05], 0.5, [25 / 34, 9 / 34, 0, 0]),
    ],
)
def test_sampling_is_temperature_then_top_p(weights, temperature, shares):
    counts = np.bincount(sampled(torch.tensor(weights).log(), 4000, temperature), minlength=4)
    assert (counts / 4000).tolist() == pytest.approx(shares, abs=0.025)
    assert counts[3] == 0


def sampled(logits, count, temperature):
    requests = [GenerateRequest("", str(key), 1, temperature, 0.9) for key in range(count)]
    table = WRITER.table([Draft((), request) for request in requests])
    return sample(logits[None], np.zeros(count, int), next_draws(table))()


@pytest.mark.parametrize("spread", [0.5, 3, 6])
def test_shortlists_draw_what_sorting_the_whole_vocabulary_would(spread):
    logits = spread * torch.randn(20_011, generator=torch.Generator().manual_seed(0))
    logits[-1] = logits.max() - 0.5
    ranked, tokens = logits.double().softmax(-1).sort(descending=True)
    nucleus = ranked.cumsum(0)[: (ranked.cumsum(0) < 0.9).sum() + 1]
    draws = torch.tensor([stream(key).random() for key in range(100)]) * nucleus[-1]
    expected = tokens[torch.searchsorted(nucleus, draws)].numpy()
    assert (sampled(logits, 100, 1) == expected).sum() >= 98  # A draw may fall on a boundary.


def test_a_reply_is_read_only_at_the_end_of_a_line_and_stops_once_settled():
    words, asked = ["Yes", ",", " no", ".\n", " But"], []
    writer = Writer(lambda replies: ["".join(words[t] for t in r) for r in replies], {9}, 7)

    def is_settled(text):
        asked.append(text)
        return text.count(".") == 2

    both = [Draft((), GenerateRequest("", "", 7, 0, 1, rule)) for rule in (is_settled, None)]
    table = writer.table(both)
    for token in (0, 1, 2, 3, 4, 3, 4):
        table = table[~writer.extend(table, np.full(len(table), token))]
    assert asked == ["Yes, no.\n", "Yes, no.\n But.\n"]
    assert [draft.reply for draft in both] == [(asked[1], False), (f"{asked[1]} But", True)]


def test_the_cache_budget_counts_what_the_model_really_caches():
    model = tiny.model("qwen3", head_dim=24)
    layers = model(input_ids=torch.tensor([[7]]), use_cache=True).cache.layers
    held = sum(layer.keys.nbytes + layer.values.nbytes for layer in layers)
    assert hardware.cached_token_bytes(model) == held


@pytest.mark.parametrize("engine", ["auto", "plain"])
@pytest.mark.parametrize("generates", [False, True])
def test_answers_come_once_each_and_early_though_memory_runs_out(engine, generates):
    backend, passes = backend_of(tiny.model(), engine=engine, token_budget=32), []
    prompts = [f"{n} {PROMPT} {'so ' * n}" for n in range(9)]
    requests = [
        GenerateRequest(prompt, "key", 3, 1, 0.9) if generates else ScoreRequest(prompt, (" he",))
        for prompt in prompts + prompts[:2]
    ]
    expected, answers = dict(backend.answer(requests)), []

    def fail_once_midway(*_):
        passes.append(len(answers))
        if answers and passes.count(0) == len(passes) - 1:
            raise torch.OutOfMemoryError

    backend._engine().room = 64
    backend.model.get_input_embeddings().register_forward_pre_hook(fail_once_midway)
    for index, answer in backend.answer(requests):
        assert torch.is_grad_enabled()
        assert answer == (
            expected[index] if generates else pytest.approx(expected[index], abs=1e-4)
        )
        answers.append(index)
    assert (sorted(answers), backend._engine().budget) == ([*range(11)], 16)


@pytest.mark.parametrize("engine", ["auto", "plain"])
def test_half_precision_tells_apart_what_its_own_logits_would_tie(engine):
    model = tiny.model().bfloat16()
    backend = backend_of(model, engine=engine)
    (prompt,) = backend.codec.encode([PROMPT])
    ids, (a,), (b,) = (
        torch.tensor([prompt]),
        *tiny.tokenizer(adds_bos=False)([" the", " she"]).input_ids,
    )
    with torch.no_grad():
        state = model.model(input_ids=ids).last_hidden_state[0, -1]
        model.lm_head.weight[[a, b]] = state
        model.lm_head.weight[[a, b], 0] = state[0].sign() * torch.tensor([0, 2**-10]).bfloat16()
        assert model(input_ids=ids).logits[0, -1, [a, b]].diff() == 0
    ((first, second),) = answers(backend, [ScoreRequest(PROMPT, (" the", " she"))])
    assert second - first == pytest.approx(abs(state[0].item()) * 2**-10, rel=0.2)
    assert answers(backend, [GenerateRequest(PROMPT, "", 1, 0, 1)])[0].text == " she"
    assert model(input_ids=ids).logits.dtype == torch.bfloat16
    assert backend.identity.keys() - backend_of(tiny.model()).identity.keys() == {"head"}
