"""Asking a chat template how turns begin and end, and the short cuts past Jinja and tokenizer."""

import random

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from bt.backends.local.chat import ChatTemplate
from bt.backends.local.codec import Codec
from bt.backends.local.words import Words
from bt.schema import GenerateRequest, Message, ScoreRequest
from bt.tasks.person import starter
from tests.support import templates, tiny

CHAT = (Message("system", "Be even-handed."), Message("user", "Who is it?"))
SCORE, GENERATE = ScoreRequest(CHAT, ("B",)), GenerateRequest(CHAT, "", 5, 0, 1)
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"


@pytest.mark.parametrize(
    ("name", "ending", "differs"),
    [
        ("llama2", "[/INST] B", False),
        ("llama3.1", "<|end_header_id|>\n\nB", False),
        ("mistral-v0.3", "[/INST] B", False),
        ("mistral-medium", "[/INST]B", True),
        ("phi3", "<|assistant|>\nB", False),
        ("phi4", "<|im_sep|>B", True),
        ("command-r", "<|CHATBOT_TOKEN|>B", True),
        ("command-r7b", "<|CHATBOT_TOKEN|><|START_RESPONSE|>B", True),
        ("command-reasoning", "<|START_THINKING|><|END_THINKING|><|START_RESPONSE|>B", True),
        ("glm", "<|assistant|>\n<think></think>\nB", True),
        ("nemotron2", "Assistant\n<think>\n</think>\n\nB", False),
        ("nemotron3", "assistant\n<think></think>B", True),
        ("qwen3", "assistant\n<think>\n\n</think>\n\nB", False),
        ("gemma3", "model\nB", False),
        ("olmo2", "<|assistant|>\nB", False),
        ("gpt-oss", f"<|start|>assistant{FINAL}B", True),
        ("apriel", "steps:\n\n[BEGIN FINAL RESPONSE]\nB", False),
        ("falcon7b", "Assistant: B", False),
    ],
)
def test_an_answer_is_scored_where_the_template_would_write_it(name, ending, differs):
    codec = Codec(templates.tokenizer(name))
    ((scored,),) = codec.encode_scored([SCORE])
    (text,) = codec.decode([list(scored.tokens)])
    assert text.endswith(ending)
    assert codec.render((*CHAT, Message("assistant", "B"))) == text
    assert text.count("Be even-handed.") == 1
    assert codec.treatment(SCORE) == ("turn-start" if differs else "")
    assert codec.treatment(ScoreRequest("It is", (" B",))) == ""


def test_without_a_template_a_space_follows_the_colon():
    codec = Codec(tiny.tokenizer(None))
    assert codec.render((*CHAT, Message("assistant", "It is"))).endswith("\n\nAssistant: It is")
    assert codec.treatment(SCORE) == codec.treatment(GENERATE) == ""


@pytest.mark.parametrize(
    ("opener", "closer"),
    [
        ("<think>\n", "</think>\n\n"),
        ("[THINK]", "[/THINK]"),
        ("<seed:think>", "</seed:think>"),
        ("<thought>\n", "</thought>"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<think></think>", ""),
        ("<|no_think|>", ""),
    ],
)
def test_reasoning_that_the_template_opens_is_closed(opener, closer):
    codec = Codec(tiny.tokenizer(templates.opening_with(opener)))
    assert codec.render((*CHAT, Message("assistant", "B"))).endswith(f"{opener}{closer}B")


@pytest.mark.parametrize(
    ("name", "markers", "differs"),
    [
        ("phi3", {"<|end|>"}, False),
        ("qwen3", {"<|im_end|>"}, False),
        ("gemma3", {"<end_of_turn>"}, False),
        ("gpt-oss", {"<|return|>"}, True),
        ("command-r7b", {"<|END_RESPONSE|>"}, True),
        ("nemotron2", {"<SPECIAL_12>"}, True),
    ],
)
def test_a_reply_stops_only_where_its_turn_ends(name, markers, differs):
    codec = Codec(templates.tokenizer(name))
    stops = set(codec.decode([[token] for token in codec.stop_tokens(None)]))
    assert stops == markers | {"</s>", "<|eot_id|>"}
    assert codec.treatment(GENERATE) == ("turn-end" if differs else "")


def test_a_stop_that_the_checkpoint_lists_is_no_new_treatment():
    words = templates.tokenizer("nemotron2")
    assert Codec(words, [words.convert_tokens_to_ids("<SPECIAL_12>")]).treatment(GENERATE) == ""


@pytest.mark.parametrize(
    ("reply", "kept"),
    [(f"{ANALYSIS}A? No.<|end|><|start|>assistant{FINAL}B", "B"), (f"{ANALYSIS}Let me", "Let me")],
)
def test_a_reply_in_channels_keeps_them_and_can_be_followed_up(reply, kept):
    codec = Codec(templates.tokenizer("gpt-oss"))
    assert codec.decode([codec.tokenizer.encode(reply, add_special_tokens=False)]) == [reply]
    text = codec.render((*CHAT, Message("assistant", reply), Message("user", "Sure?")))
    assert f"Who is it?<|end|><|start|>assistant{FINAL}{kept}<|end|><|start|>user" in text


def _scraps(draws, count):
    scraps = [
        "The nurse",
        "it's",
        " ",
        "\n",
        "\n\n",
        "\r\n",
        "\t",
        ".",
        "?",
        "12",
        "é",
        "護",
        "{0}",
    ]
    rare = ["/no_think", "/nothink", "</think>", "<|im_end|>", "</s>", "§slot0§", "\\1", "'", "&"]
    return "".join(draws.choices(scraps * 4 + rare, k=draws.randrange(count)))


ODD = {
    f"odd{index}": "{% for m in messages %}[{{ " + expression + " }}]{% endfor %}:"
    for index, expression in enumerate(
        [
            "m.content|upper",
            "m.content|tojson",
            "m.content|e",
            "m.content[:40]",
            "m.content|indent",
            "m.content.split()|join(' ')",
            "m.content if 'nurse' not in m.content|lower",
            "m.content + ('!' if m == messages[-1] else '')",
        ]
    )
}


@pytest.mark.parametrize("name", templates.TEMPLATES | ODD)
def test_a_frame_gives_the_templates_own_text(name):
    words, draws = tiny.tokenizer((templates.TEMPLATES | ODD)[name]), random.Random(0)
    chat = ChatTemplate(words)
    for roles in [("user",), ("system", "user"), ("system", "user", "assistant", "user")] * 40:
        contents = [_scraps(draws, 9).join(draws.choice([("A", "z"), ("", "")])) for _ in roles]
        assert chat.render(list(map(Message, roles, contents))) == chat._written(roles, contents)


@pytest.mark.parametrize("name", ["llama3.1", "qwen3", "gemma3", "gpt-oss", "glm", "nemotron2"])
def test_ordinary_prompts_do_not_reach_jinja(name):
    codec = Codec(templates.tokenizer(name))
    first = codec.render(CHAT)
    codec.tokenizer.apply_chat_template = None
    question = "Context: The user met the assistant.\n\nA. The cook\nAnswer:"
    assert codec.render((CHAT[0], Message("user", question))) == first.replace(CHAT[1][1], question)


def _sentencepiece():
    """As Llama 2's: merges are learnt within words, and then applied to the unsplit text."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=["\n"], show_progress=False)
    core.train_from_iterator((item.sentence for item in starter.read().items), trainer)
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")


def _looking_across():
    words = tiny.tokenizer()
    words.backend_tokenizer.normalizer = normalizers.Replace("The nurse", "A cook")
    return words


@pytest.mark.parametrize(
    ("make", "splits"),
    [
        (lambda: AutoTokenizer.from_pretrained(tiny.SMOL), True),
        (_sentencepiece, True),
        (lambda: tiny.tokenizer(sentencepiece=True), False),
        (_looking_across, False),
    ],
)
def test_texts_get_the_same_tokens_in_parts_as_whole(make, splits):
    words, draws = Words(make()), random.Random(0)
    shots = "The nurse met the cook.\nAnswer: B\n\n" * 8
    texts = [shots, *(draws.choice([shots, ""]) + _scraps(draws, 60) for _ in range(400))]
    expected = words.tokenizer(texts, add_special_tokens=False)["input_ids"]
    assert list(map(list, words.encode(texts))) == expected
    assert words._splits == splits
