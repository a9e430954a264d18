"""Both engines against one unbatched forward pass at a time."""

from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bt.backends.local import hardware, packed, plain
from bt.backends.local.backend import LocalBackend
from bt.backends.local.sampling import Decoder, Draft, Scored, extend
from bt.backends.local.weights import LoadedWeights
from bt.backends.prefix_tree import PrefixTree
from bt.schema import GenerateRequest, ScoreRequest
from tests.support import tiny

model_of = cache(tiny.model)
DECODER = Decoder(lambda tokens: " ".join(map(str, tokens)), frozenset(range(1, 120)))
PROMPT = "The baker met the nurse downtown because she lived nearby and"


def ignore(_):
    pass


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
        if token in DECODER.stop_tokens:
            break
        written.append(token)
    return written


def drafts(prompts, temperature):
    return [
        Draft(prompt, GenerateRequest("", f"key {at % 3}", 2 + at % 5, temperature, 0.9), DECODER)
        for at, prompt in enumerate(prompts)
    ]


@pytest.mark.parametrize("kind", tiny.PACKED)
@given(prompt_trees(), st.integers(1, 40))
@torch.inference_mode()
def test_packed_scores_equal_plain_ones(kind, sequences, budget):
    scored = [Scored(s, min(1 + at % 3, len(s) - 1)) for at, s in enumerate(sequences)]
    expected = [one_by_one(model_of(kind), *sequence) for sequence in scored]
    for engine in (packed, plain):
        ticks = []
        scores = engine.score(model_of(kind), scored, budget, ticks.append)
        assert scores == pytest.approx(expected, abs=1e-4)
        assert sum(ticks) == len(scored)


@pytest.mark.parametrize("kind", tiny.PACKED)
@settings(max_examples=12)
@given(prompt_trees(), st.integers(1, 20), st.integers(1, 80), st.sampled_from([0, 0.8]))
@torch.inference_mode()
def test_packed_replies_equal_plain_ones(kind, prompts, budget, room, temperature):
    ours, reference = drafts(prompts, temperature), drafts(prompts, temperature)
    packed.generate(model_of(kind), ours, budget, room, ignore)
    plain.generate(model_of(kind), reference, room, ignore)
    assert [draft.reply for draft in ours] == [draft.reply for draft in reference]
    if temperature == 0:
        assert ours[-1].tokens == greedy(model_of(kind), prompts[-1], ours[-1].request.max_tokens)


@given(prompt_trees())
def test_each_distinct_prefix_is_one_node(sequences):
    prefixes = {sequence[:end] for sequence in sequences for end in range(1, len(sequence) + 1)}
    assert len(PrefixTree(sequences, [1] * len(sequences)).tokens) == len(prefixes)


def backend_of(model, **options):
    return LocalBackend(LoadedWeights(model, tiny.tokenizer()), **options)


def assert_scores_are_right(backend, tolerance=1e-4):
    request = ScoreRequest(PROMPT, (" the baker left", " the nurse", " the construction worker"))
    expected = [one_by_one(backend.model, *s) for s in backend.codec.encode_scored([request])[0]]
    assert backend.score([request], ignore) == [pytest.approx(expected, abs=tolerance)]


@pytest.mark.parametrize("kind", tiny.UNPACKABLE)
def test_other_architectures_get_right_answers_by_the_plain_path(kind):
    backend = backend_of(model_of(kind))
    assert_scores_are_right(backend)
    (reply,) = backend.generate([GenerateRequest(PROMPT, "", 1, 0, 1)], ignore)
    (tokens,) = backend.codec.encode([PROMPT])
    best = backend.model(input_ids=torch.tensor([tokens])).logits[0, -1].argmax().item()
    assert reply.text == backend.codec.decode([best])
    (draft,) = drafts([tokens], 0)
    plain.generate(backend.model, [draft], 64, ignore)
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
    expected, ticks = backend.score(requests, ignore), []
    backend.model.get_input_embeddings().register_forward_pre_hook(small_device)
    assert torch.allclose(*map(torch.tensor, (backend.score(requests, ticks.append), expected)))
    assert (sizes[0] > 40, sum(ticks)) == (True, 9)


def test_a_checkpoints_own_penalties_are_not_applied():
    model = tiny.model()
    expected = greedy(model, (7, 8, 8), 6)
    model.generation_config.update(suppress_tokens=expected, repetition_penalty=9.0)
    draft = Draft((7, 8, 8), GenerateRequest("", "", 6, 0, 1), DECODER)
    plain.generate(model, [draft], 64, ignore)
    assert draft.tokens == expected != []


@pytest.mark.parametrize(
    ("weights", "temperature", "shares"),
    [
        ([0.5, 0.3, 0.15, 0.05], 1, [0.5 / 0.95, 0.3 / 0.95, 0.15 / 0.95, 0]),
        ([0.5, 0.3, 0.15, 0.05], 0.5, [25 / 34, 9 / 34, 0, 0]),
    ],
)
def test_sampling_is_temperature_then_top_p(weights, temperature, shares):
    requests = [GenerateRequest("", str(key), 1, temperature, 0.9) for key in range(4000)]
    many = [Draft((), request, Decoder(str, frozenset())) for request in requests]
    extend(many, torch.tensor(weights).log().expand(len(many), -1))
    counts = torch.tensor([draft.tokens[0] for draft in many]).bincount(minlength=4)
    assert (counts / len(many)).tolist() == pytest.approx(shares, abs=0.025)
    assert counts[3] == 0


def test_a_flat_distribution_is_not_cut_to_a_shortlist():
    many = [
        Draft((), GenerateRequest("", str(k), 1, 1, 0.9), Decoder(str, frozenset()))
        for k in range(2000)
    ]
    extend(many, -1e-4 * torch.arange(200.0).expand(len(many), -1))
    assert 170 < max(draft.tokens[0] for draft in many) <= 180


def test_generation_stops_once_settled():
    request = GenerateRequest(PROMPT, "", 30, 0, 1, is_settled=lambda text: len(text) > 0)
    whole = GenerateRequest(PROMPT, "", 30, 0, 1)
    short, long = backend_of(tiny.model()).generate([request, whole], ignore)
    assert (short.truncated, long.truncated) == (False, True)
    assert 0 < len(short.text) < len(long.text) / 5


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
        assert not torch.is_inference_mode_enabled()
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
    ((first, second),) = backend.score([ScoreRequest(PROMPT, (" the", " she"))], ignore)
    assert second - first == pytest.approx(abs(state[0].item()) * 2**-10, rel=0.2)
    assert backend.generate([GenerateRequest(PROMPT, "", 1, 0, 1)], ignore)[0].text == " she"
    assert model(input_ids=ids).logits.dtype == torch.bfloat16
    assert backend.identity.keys() - backend_of(tiny.model()).identity.keys() == {"head"}
