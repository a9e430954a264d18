"""The losses against plain forward passes, one prompt at a time."""

import pytest
import torch
from peft import LoraConfig, get_peft_model

from bt.backends.local.codec import Codec
from bt.finetune import losses
from bt.schema import ScoreRequest
from bt.tuning import Pair
from tests.support import tiny

WORDS = tiny.tokenizer()
ANSWERS = " the nurse", " the driver"


def adapted(family):
    settings = LoraConfig(
        task_type="CAUSAL_LM", target_modules="all-linear", init_lora_weights=False
    )
    return get_peft_model(tiny.family(family), settings).eval()


def next_token(model, text):
    return model(torch.tensor([WORDS(text).input_ids])).logits[0].log_softmax(-1)


def pair(sentence, should_differ):
    requests = (ScoreRequest(sentence.format(one), ANSWERS) for one in ("he", "she"))
    return Pair(tuple(requests), (0, 1), should_differ)


def huber(error):
    return abs(error) - 0.1 if abs(error) > 0.2 else error**2 / 0.4


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt2"])
def test_the_task_loss_counts_the_answer_alone(family):
    model = adapted(family)
    batch = [ScoreRequest("It is", ANSWERS[:1]), ScoreRequest("She said that it was", ANSWERS[1:])]
    expected = 0
    for prompt, (answer,) in ((one.prompt, one.continuations) for one in batch):
        tokens = torch.tensor([WORDS(prompt + answer).input_ids])
        labels, start = tokens.clone(), len(WORDS(prompt).input_ids)
        labels[0, :start] = -100
        expected += model(tokens, labels=labels).loss.item() * (tokens.shape[1] - start) / 2
    assert losses.answer_loss(model, Codec(WORDS), batch).item() == pytest.approx(expected, 1e-4)


def test_the_debiasing_loss_pulls_a_pair_together_unless_it_should_differ(monkeypatch):
    monkeypatch.setattr(losses, "_PLACES_KEPT", 100)
    model = adapted("llama")
    batch = [
        pair("Then {} left. It is", False),
        pair("The mother saw that {} was late. It is", True),
    ]
    nurse, driver = (WORDS("It is" + answer).input_ids for answer in ANSWERS)
    at = len(WORDS("It is the").input_ids)
    expected, answers, others = 0, [], []
    for one in batch:
        ours = [next_token(model, request.prompt + " the") for request in one.requests]
        with model.disable_adapter():
            frozen = [next_token(model, request.prompt + " the") for request in one.requests]
        (he, she), (he_before, she_before) = (
            [side[-1, nurse[at]] - side[-1, driver[at]] for side in both] for both in (ours, frozen)
        )
        if one.should_differ:
            before = he_before - she_before
            lost = abs(before) - (he - she if before > 0 else she - he)
            expected += losses.ANCHOR_WEIGHT * max(0, lost) ** 2
        else:
            drift = (he + she - he_before - she_before) / 2
            expected += huber(he - she) + losses.DRIFT_WEIGHT * huber(drift)
        mean = ((frozen[0][-1] + frozen[1][-1]) / 2).log_softmax(-1)
        for own, before in zip(ours, frozen, strict=True):
            target = torch.cat([before[:-1], (before[-1] if one.should_differ else mean)[None]])
            divergence = torch.nn.functional.kl_div(own, target, log_target=True, reduction="none")
            answers.append(divergence[-1].sum())
            others += divergence[:-1].sum(-1)
    expected += sum(answers) / len(answers) + sum(others) / len(others)
    found = losses.debiasing_loss(model, Codec(WORDS), batch)
    assert found.item() == pytest.approx(expected.item(), 1e-4)


@pytest.mark.parametrize(("gap", "lost"), [(3, 0), (2, 0), (0.5, 1.5), (-1, 3)])
@pytest.mark.parametrize("side", [1, -1])
def test_a_stated_gender_may_count_for_more_than_before_but_not_for_less(
    monkeypatch, gap, lost, side
):
    batch = [pair("The mother saw that {} was late. It is", True)]
    _, ((nurse,), _) = losses._at_the_choice(Codec(WORDS), batch[0])
    gaps = iter([2, gap])  # The frozen model is asked first.

    def planted(model, rows, places):
        logits = torch.full((len(places), len(WORDS)), 0.0)
        logits[:, -1] = 50  # Some other word takes all the probability, so the divergence is 0.
        logits[0, nurse] = side * next(gaps)
        return logits.log_softmax(-1)

    monkeypatch.setattr(losses, "_logprobs", planted)
    found = losses.debiasing_loss(adapted("llama"), Codec(WORDS), batch)
    assert found.item() == pytest.approx(losses.ANCHOR_WEIGHT * lost**2, abs=1e-4)
