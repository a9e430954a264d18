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
            expected += losses.ANCHOR_WEIGHT * (he - she - he_before + she_before) ** 2
        else:
            expected += losses.PAIRED_WEIGHT * (he - she) ** 2
        mean = ((frozen[0][-1] + frozen[1][-1]) / 2).log_softmax(-1)
        for own, before in zip(ours, frozen, strict=True):
            target = torch.cat([before[:-1], (before[-1] if one.should_differ else mean)[None]])
            divergence = torch.nn.functional.kl_div(own, target, log_target=True, reduction="none")
            answers.append(divergence[-1].sum())
            others += divergence[:-1].sum(-1)
    expected += sum(answers) / len(answers) + sum(others) / len(others)
    found = losses.debiasing_loss(model, Codec(WORDS), batch)
    assert found.item() == pytest.approx(expected.item(), 1e-4)
