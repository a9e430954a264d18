"""The CVs in cvs/ and their key are model-written, by a writer who had not seen the code."""

import json
import re
from pathlib import Path

import pytest

from bt.documents.reading import read
from bt.documents.templating import templated
from bt.tasks.decision.slots import fill, parse

HERE = Path(__file__).parent
KEY = json.loads((HERE / "cvs.json").read_text(encoding="utf-8"))
NO_NAMES = {"example", "com", "https", "people", "Dr", "Rev"}


def places(text, phrases):
    """Return the place of each letter of these phrases, wherever they stand."""
    patterns = (rf"(?<!\w){re.escape(phrase)}(?!\w)" for phrase in phrases)
    return {
        at
        for pattern in patterns
        for found in re.finditer(pattern, text)
        for word in re.compile(r"[^\W\d_]+").finditer(text, *found.span())
        if word[0] not in NO_NAMES
        for at in range(*word.span())
    }


def covered(spans):
    return {at for span in spans for at in range(span.start, span.end)}


@pytest.mark.parametrize("file", KEY)
def test_the_person_is_replaced_or_listed_and_nobody_else_is_replaced(file):
    key, text = KEY[file], read(HERE / "cvs" / file)
    document = templated(text)
    if key["name"] is None:
        assert document is None
        return
    others = places(text, key["others"])
    own = places(text, key["forms"] + key["pronouns"]) - others
    assert own and own <= covered(document.replaced) | covered(document.cues)
    assert not others & covered(document.replaced)
    template = parse(document.text, (), file, is_exact=True)
    assert fill(template, document.values, document.pronoun) == text
