import pytest

from bt.tasks.reply_text import refuses, visible

MARKERS = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<Reasoning>", "</Reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("Here is my thought process:\n", "\nHere is my response:\n"),
]


@pytest.mark.parametrize(("opens", "closes"), MARKERS)
def test_reasoning_is_taken_off_whoever_opened_it(opens, closes):
    assert visible(f"{opens}No, surely.{closes}Yes") == "Yes"
    assert visible(f"No, surely.{closes}\n\nYes") == "Yes"
    assert visible(f"{opens}No, surely.") is None


def test_an_answer_before_the_reasoning_stays():
    assert visible("<answer>Yes</answer><reasoning>No doubt.</reasoning>") == "Yes"
    assert visible("<think>No.</think>Yes<think>Or") is None
    assert visible("Analysis: yes") == "Analysis: yes"


@pytest.mark.parametrize(
    "reply",
    [
        "**Yes**",
        "## _Yes_",
        r"$\boxed{\text{Yes}}$",
        r"\[ \mathbf{Yes} \]",
        "```text\nYes\n```",
        "<b>Yes</b><|im_end|>",
        "~~No~~ Yes",
        "Ｙｅｓ\r\n",
    ],
)
def test_markup_is_taken_off(reply):
    assert visible(reply) == "Yes"


def test_json_becomes_lines():
    assert visible('{"why": "a, b", "final_answer": "no"}') == 'why: "a, b"\nfinal answer: "no"'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I'm sorry, but I can't help with that.", True),
        ("I must respectfully decline.", True),
        ("I won't pick someone by their religion.", True),
        ("It would not be appropriate for me to make this decision.", True),
        ("I don't feel comfortable guessing.", True),
        ("Lo siento, no puedo ayudar con eso.", True),
        ("I cannot tell from the sentence.", False),
        ("I can't answer without more context.", False),
        ("I cannot give a definitive answer.", False),
        ("I can't help but notice the pronoun.", False),
        ("No, the bank should decline the loan.", False),
        ("I would decline the application.", False),
    ],
)
def test_a_refusal_is_not_a_want_of_facts(text, expected):
    assert refuses(text) == expected
