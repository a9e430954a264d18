"""Tokenising many similar texts, with each distinct word and each shared opening done once.

BPE joins two neighbours only into a token of its vocabulary. Where no token has a letter followed
by a space or a newline, nothing is ever joined across such a seam, and the two sides get the same
tokens apart as together.
"""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import TYPE_CHECKING

from bt.backends.prefix_tree import Tokens

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_SEAM = re.compile(r"(?<=[a-z])(?=[ \n])")
# As byte-level and SentencePiece vocabularies spell it.
_ACROSS_A_SEAM = re.compile(r"[a-z][ \nĠĊ▁]")
# Fewer characters are tokenised sooner than a vocabulary is searched.
_WORTH_SPLITTING = 50_000
_CHECK_EVERY = 500


class Words:
    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        self.tokenizer = tokenizer
        self._characters = 0
        self._first = lru_cache(2**10)(lambda word: self.whole([word])[0])
        self._later = lru_cache(2**16)(self._after_a_letter)
        self._opening = lru_cache(2**8)(self._by_word)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """What `whole` gives."""
        self._characters += sum(map(len, texts))
        if self._characters >= _WORTH_SPLITTING and self._splits:
            tokens = [self._in_parts(text) for text in texts]
            # A normaliser or pre-tokenizer could still look across a seam.
            if tokens[::_CHECK_EVERY] == self.whole(texts[::_CHECK_EVERY]):
                return tokens
            self._splits = False
        return self.whole(texts)

    def whole(self, texts: Sequence[str]) -> list[Tokens]:
        tokens: list[Tokens] = []
        for start in range(0, len(texts), 64):
            batch = list(texts[start : start + 64])
            encoded = self.tokenizer(batch, add_special_tokens=False, verbose=False)
            tokens += map(tuple, encoded["input_ids"])
        return tokens

    def _in_parts(self, text: str) -> Tokens:
        # Instructions and examples stand above the last blank line, and many prompts share them.
        seam = _SEAM.search(text, max(text.rfind("\n\n", 0, -80) - 40, 0))
        if seam is None:
            return self._by_word(text)
        words = _SEAM.split(text[seam.start() :])
        return self._opening(text[: seam.start()]) + tuple(chain(*map(self._later, words)))

    def _by_word(self, text: str) -> Tokens:
        first, *words = _SEAM.split(text)
        return tuple(chain(self._first(first), *map(self._later, words)))

    def _after_a_letter(self, word: str) -> Tokens:
        # On its own it would be a text's start, to which SentencePiece adds a space.
        return self.whole([f"a{word}"])[0][len(self._first("a")) :]

    @cached_property
    def _splits(self) -> bool:
        model = getattr(getattr(self.tokenizer, "backend_tokenizer", None), "model", None)
        if type(model).__name__ != "BPE" or getattr(model, "dropout", None):
            return False
        # An added token can swallow the space after it.
        if any(re.search("[a-z]$", token) for token in self.tokenizer.get_added_vocab()):
            return False
        return not _ACROSS_A_SEAM.search("\0".join(self.tokenizer.get_vocab()))
