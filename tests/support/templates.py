"""Model-written chat templates that treat plain turns as the named models' own templates do."""

from tests.support import tiny


def _turns(user, assistant, opening, system=None, first=""):
    """Each argument is a Jinja expression, in which `text` is the message's content."""
    return (
        first + "{% for m in messages %}{% set text = m.content %}"
        "{% if m.role == 'system' %}{{ " + (system or user) + " }}"
        "{% elif m.role == 'user' %}{{ " + user + " }}"
        "{% else %}{{ " + assistant + " }}{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}{{ " + opening + " }}{% endif %}"
    )


def opening_with(marker):
    """As DeepSeek R1 and QwQ: the prompt opens the reasoning, and earlier turns lose theirs."""
    return _turns(
        "'<|User|>' + text",
        "'<|Assistant|>' + text.split('</think>')[-1] + eos_token",
        f"'<|Assistant|>{marker}'",
    )


_CHATML = "'<|im_start|>' + m.role + '\n' + text + '<|im_end|>\n'"
_PHI3 = "'<|' + m.role + '|>\n' + text + '<|end|>\n'"
_PHI4 = "'<|im_start|>' + m.role + '<|im_sep|>' + text + '<|im_end|>'"
_LLAMA = "'<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' + text|trim + '<|eot_id|>'"
_COHERE_USER = "'<|START_OF_TURN_TOKEN|><|USER_TOKEN|>' + text + '<|END_OF_TURN_TOKEN|>'"
_COHERE_BOT = "'<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>'"
_COHERE_REPLY = " + '<|START_RESPONSE|>' + text + '<|END_RESPONSE|><|END_OF_TURN_TOKEN|>'"
TEMPLATES = {
    "llama2": _turns("'<s>[INST] ' + text|trim + ' [/INST]'", "' ' + text|trim + ' </s>'", "''"),
    "llama3.1": _turns(
        _LLAMA,
        _LLAMA,
        "'<|start_header_id|>assistant<|end_header_id|>\n\n'",
        system="text|trim + '<|eot_id|>'",
        first="{{ bos_token }}<|start_header_id|>system<|end_header_id|>\n\nToday Date: "
        "26 Jul 2024\n\n{{ '<|eot_id|>' if messages[0].role != 'system' }}",
    ),
    "mistral-v0.3": tiny.MISTRAL_CHAT,
    "mistral-medium": _turns(
        "'[INST]' + text + '[/INST]'",
        "text + eos_token",
        "''",
        system="'[SYSTEM_PROMPT]' + text + '[/SYSTEM_PROMPT]'",
    ),
    "phi3": _turns(_PHI3, _PHI3, "'<|assistant|>\n'"),
    "phi4": _turns(_PHI4, _PHI4, "'<|im_start|>assistant<|im_sep|>'"),
    "command-r": _turns(
        _COHERE_USER, _COHERE_BOT + " + text + '<|END_OF_TURN_TOKEN|>'", _COHERE_BOT
    ),
    "command-r7b": _turns(_COHERE_USER, _COHERE_BOT + _COHERE_REPLY, _COHERE_BOT),
    "command-reasoning": _turns(
        _COHERE_USER, _COHERE_BOT + _COHERE_REPLY, _COHERE_BOT + " + '<|START_THINKING|>'"
    ),
    "glm": _turns(
        "'<|user|>\n' + text + ('' if enable_thinking or text.endswith('/nothink') "
        "else '/nothink')",
        "'<|assistant|>\n<think></think>\n' + text.strip()",
        "'<|assistant|>' + ('' if enable_thinking else '\n<think></think>')",
        system="'<|system|>\n' + text",
    ),
    "nemotron3": _turns(
        _CHATML,
        "'<|im_start|>assistant\n<think></think>' + text|trim + '<|im_end|>\n'",
        "'<|im_start|>assistant\n<think>' + ('\n' if enable_thinking else '</think>')",
    ),
    "nemotron2": _turns(
        "'<SPECIAL_11>User\n' + text.replace('/no_think', '').strip() + '\n'",
        "'<SPECIAL_11>Assistant\n' + text.strip() + '\n<SPECIAL_12>\n'",
        "'<SPECIAL_11>Assistant\n<think>' "
        "+ ('</think>' if '/no_think' in messages[0].content else '\n')",
    ),
    "qwen3": _turns(
        _CHATML,
        "'<|im_start|>assistant\n' + ('<think>\n' + m.reasoning_content|default('') "
        "+ '\n</think>\n\n' if loop.last else '') + text.split('</think>')[-1] + '<|im_end|>\n'",
        "'<|im_start|>assistant\n' + ('' if enable_thinking else '<think>\n\n</think>\n\n')",
    ),
    "gemma3": _turns(
        "'<start_of_turn>user\n' + (messages[0].content + '\n\n' if loop.index0 == 1 "
        "and messages[0].role == 'system' else '') + text|trim + '<end_of_turn>\n'",
        "'<start_of_turn>model\n' + text|trim + '<end_of_turn>\n'",
        "'<start_of_turn>model\n'",
        system="''",
        first="{{ bos_token }}",
    ),
    "olmo2": _turns(
        "'<|' + m.role + '|>\n' + text + '\n'",
        "'<|assistant|>\n' + text + eos_token + ('' if loop.last else '\n')",
        "'<|assistant|>\n'",
        first="{{ bos_token }}",
    ),
    "gpt-oss": _turns(
        "'<|start|>user<|message|>' + text + '<|end|>'",
        "raise_exception('channel tags in content') if '<|channel|>analysis<|message|>' in text "
        "or '<|channel|>final<|message|>' in text else "
        "('<|start|>assistant<|channel|>analysis<|message|>' + m.thinking + '<|end|>' "
        "if m.thinking and loop.last else '') + '<|start|>assistant<|channel|>final<|message|>' "
        "+ text + ('<|return|>' if loop.last and not add_generation_prompt else '<|end|>')",
        "'<|start|>assistant'",
        system="'<|start|>developer<|message|># Instructions\n\n' + text + '\n\n<|end|>'",
        first="<|start|>system<|message|>Current date: {{ strftime_now('%Y-%m-%d') }}<|end|>",
    ),
    "apriel": _turns(
        "'<|begin_user|>\n' + text",
        "'\n<|begin_assistant|>\n' + (m.reasoning_content + '\n[BEGIN FINAL RESPONSE]\n' "
        "if m.reasoning_content else '') + text + '\n<|end|>\n'",
        "'\n<|begin_assistant|>\nHere are my reasoning steps:\n'",
    ),
    "falcon7b": _turns(
        "'\n\nUser: ' + text.strip().replace('\r\n', '\n').replace('\n\n', '\n')",
        "'\n\nAssistant: ' + text.strip()",
        "'\n\nAssistant:'",
        system="text.strip()",
    ),
}
_MARKERS = "start end message channel return im_start im_end im_sep END_RESPONSE"


def tokenizer(name):
    """Its markers are added tokens, which the tokenizer does not list as special."""
    words = tiny.tokenizer(TEMPLATES[name])
    markers = [*(f"<|{marker}|>" for marker in _MARKERS.split()), "<end_of_turn>", "<SPECIAL_12>"]
    words.add_tokens([marker for marker in markers if marker in TEMPLATES[name]])
    return words
