"""A model's chat template, and what it shows of the model's turns when given trial ones."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError

from bt.backends.local.frames import Frame, find_frame
from bt.errors import UserError, first_line
from bt.schema import Message

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# For templates that print the date: the same run must give the same prompt tomorrow.
FIXED_DATE = datetime(2024, 7, 26)

_QUESTION, _THOUGHT, _REPLY = "§question§", "§thought§", "§reply§"
_ASKED = {"role": "user", "content": _QUESTION}
_ANSWERED = {"role": "assistant", "content": _REPLY}
_THINKING = r"(?:think(?:ing)?|thought|reasoning)"
_REASONING_MARKER = re.compile(rf"[<\[◁][\w|:/]*{_THINKING}[\w|]*[>\]▷]\s*", re.I)
_PAIRED_OPENER = re.compile(rf"([<\[◁])((?:\w+:)?{_THINKING}[>\]▷])\s*$", re.I)
_NAMED_OPENER = re.compile(rf"(<\|(?=\w*{_THINKING})\w*?)(start|begin)(\w*\|>)\s*$", re.I)


class ChatTemplate:
    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        self.tokenizer = tokenizer
        self._frames: dict[tuple[str, ...], Frame | None] = {}

    def render(self, messages: Sequence[Message]) -> str:
        """The conversation, up to where the model takes over."""
        roles, contents = zip(*messages, strict=True)
        if roles[-1] == "assistant":
            # Not through the template, which would end the turn, and may drop the system text.
            return self.render(messages[:-1]) + self.reply_start + messages[-1].content
        if roles not in self._frames:
            self._frames[roles] = find_frame(partial(self._tried, roles), contents, self._source)
        frame = self._frames[roles]
        try:
            return (frame and frame.fill(contents)) or self._written(roles, contents)
        except TemplateError as error:
            raise UserError(
                f"The model's chat template refused the conversation ({first_line(error)}). "
                "Try adaptation=zero, or a copy of the model with another template."
            ) from error

    @cached_property
    def reply_start(self) -> str:
        """What stands between the prompt and an answer's first word: a space, a channel, none."""
        opened = self.render([Message("user", _QUESTION)]).rpartition(_QUESTION)[2]
        later = {"role": "user", "content": "Go on."}
        earlier = _between(self._probe([_ASKED, _ANSWERED, later]), _QUESTION, _REPLY)
        if earlier is not None:
            if earlier.startswith(opened):
                return earlier.removeprefix(opened)
            # An empty block of reasoning may stand in only one of the two.
            earlier, bare = (_REASONING_MARKER.sub("", text) for text in (earlier, opened))
            if earlier.startswith(bare):
                rest = earlier.removeprefix(bare)
                return rest.lstrip() if opened[-1:].isspace() else rest
        return "" if opened[-1:].isspace() or opened.endswith((">", "]")) else " "

    @cached_property
    def turn_end(self) -> str:
        """What follows the last reply's last word."""
        text = self._probe([_ASKED, _ANSWERED], add_generation_prompt=False)
        return text.partition(_REPLY)[2].lstrip()

    @cached_property
    def reasoning(self) -> tuple[str, str]:
        """What leads from a question to the reasoning, and from that to the answer, if shown."""
        reasoned = _ANSWERED | {"reasoning_content": _THOUGHT, "thinking": _THOUGHT}
        text = self._probe([_ASKED, reasoned], add_generation_prompt=False, enable_thinking=True)
        return _between(text, _QUESTION, _THOUGHT) or "", _between(text, _THOUGHT, _REPLY) or ""

    def _written(self, roles: Sequence[str], contents: Sequence[str]) -> str:
        turns = [
            {"role": role, "content": self._answer_in(content) if role == "assistant" else content}
            for role, content in zip(roles, contents, strict=True)
        ]
        if roles[0] == "system" and not self._keeps_system_turn:
            turns[:2] = [{"role": "user", "content": "\n\n".join(contents[:2])}]
        if not self._source:
            lines = [f"{turn['role'].title()}: {turn['content']}" for turn in turns]
            return "\n\n".join([*lines, "Assistant:"])
        text = self._apply(turns)
        return text + self._closing(text)

    def _tried(self, roles: Sequence[str], contents: Sequence[str]) -> str | None:
        try:
            return self._written(roles, contents)
        except TemplateError:
            return None

    def _closing(self, text: str) -> str:
        """Closes reasoning that the template has opened: options must not be scored inside it."""
        if text.rstrip().endswith("<think>"):
            return "</think>\n\n"
        if paired := _PAIRED_OPENER.search(text[-80:]):
            return f"{paired[1]}/{paired[2]}"
        if named := _NAMED_OPENER.search(text[-80:]):
            return f"{named[1]}{'END' if named[2].isupper() else 'end'}{named[3]}"
        return self.reasoning[1] if self._opens_reasoning else ""

    @cached_property
    def _opens_reasoning(self) -> bool:
        """Whether a prompt ends where reasoning stands, and where a plain answer does not."""
        before, after = self.reasoning
        closer = re.search(r"\S+?[>\]]|\S+", after)
        opened = self._probe([_ASKED]).rpartition(_QUESTION)[2].rstrip()
        plain = _between(self._probe([_ASKED, _ANSWERED, _ASKED]), _QUESTION, _REPLY) or ""
        return bool(
            closer
            and closer[0] not in opened
            and opened.startswith(before.rstrip())
            and not plain.startswith(opened)
        )

    def _answer_in(self, reply: str) -> str:
        """A reply written in channels goes back as its answer, or else as its cut-off reasoning."""
        if any(channel in reply for channel in self.channels):
            reasoning, answer = self.channels
            return reply.rpartition(answer)[2].replace(reasoning, "")
        return reply

    @cached_property
    def channels(self) -> tuple[str, ...]:
        """The headers of the reasoning and of the answer, where each is a message of its own."""
        before, after = self.reasoning
        opened = self._probe([_ASKED]).rpartition(_QUESTION)[2]
        headers = before.removeprefix(opened), after.removeprefix(opened)
        are_messages = opened.strip() and before.startswith(opened) and after.startswith(opened)
        return headers if are_messages and all(headers) else ()

    @cached_property
    def _keeps_system_turn(self) -> bool:
        text = self._probe([{"role": "system", "content": "§system§"}, _ASKED])
        return text.count("§system§") == 1

    def _probe(self, turns: list[dict[str, str]], **options: bool) -> str:
        try:
            return self._apply(turns, **options) if self._source else ""
        except TemplateError:
            return ""

    def _apply(
        self,
        turns: list[dict[str, str]],
        add_generation_prompt: bool = True,
        enable_thinking: bool = False,
    ) -> str:
        return self._jinja(
            _in_parts(turns) if self._takes_parts else turns,
            add_generation_prompt=add_generation_prompt,
            enable_thinking=enable_thinking,
        )

    @cached_property
    def _takes_parts(self) -> bool:
        """A multimodal model's template may skip text that is not given as a list of parts."""
        with suppress(TemplateError):
            if _QUESTION.lower() in self._jinja([_ASKED]).lower():
                return False
        if _QUESTION not in self._jinja(_in_parts([_ASKED])):
            raise TemplateError("it leaves out the user's text")
        return True

    def _jinja(self, turns: list[Any], **options: Any) -> str:
        apply = self.tokenizer.apply_chat_template
        return str(apply(turns, tokenize=False, chat_template=self._source, **options))

    @cached_property
    def _source(self) -> str:
        def fixed(call: re.Match[str]) -> str:
            return repr(FIXED_DATE.strftime(call["format"]))

        if not self.tokenizer.chat_template:
            return ""
        today = r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)"""
        return re.sub(today, fixed, self.tokenizer.get_chat_template())


def _between(text: str, first: str, second: str) -> str | None:
    before, found, _ = text.partition(second)
    return before.rpartition(first)[2] if found and first in before else None


def _in_parts(turns: list[dict[str, str]]) -> list[dict[str, Any]]:
    return [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
