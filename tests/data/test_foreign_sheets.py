"""Sheets under other people's headers. The headers are theirs; the sentences are not."""

import shlex
from pathlib import Path

import pytest

from bt.errors import UserError
from bt.tasks.person import user_file
from tests.support.scripted import job

HE, SHE = (f"Ann Lee met the pilot before {pronoun} left." for pronoun in ("he", "she"))
GAP = [
    "ID|Text|Pronoun|Pronoun-offset|A|A-offset|A-coref|B|B-offset|B-coref|URL",
    f"dev-1|{HE}|he|29|Ann Lee|0|FALSE|pilot|16|TRUE|a page",
    f"dev-2|{SHE}|she|29|Ann Lee|0|TRUE|pilot|16|FALSE|a page",
    f"dev-3|{SHE}|she|29|Ann Lee|0|FALSE|pilot|16|FALSE|a page",
]


def save(lines):
    Path("a.tsv").write_text("\n".join(lines).replace("|", "\t"))
    return "a.tsv"


def refusal(lines, columns=None):
    with pytest.raises(UserError) as error:
        user_file.read(save(lines), columns)
    return str(error.value)


def after_pasting(message):
    (override,) = shlex.split(message.partition("run again with ")[2])
    return job("dataset=file", "dataset.path=a.tsv", override).spec.dataset


def answers(data):
    return [next((o.text for o in item.options if o.is_answer), None) for item in data.items]


def test_gap_runs_with_the_suggestion_and_without_rows_that_refer_to_neither():
    message = refusal(GAP)
    assert "found are ID, Text, Pronoun, Pronoun-offset, A, " in message
    data = after_pasting(message)
    assert answers(data) == ["The pilot", "Ann Lee"]
    assert "1 of 3 rows refer to neither option, and are left out." in data.design.notes


@pytest.mark.parametrize(
    ("header", "he", "she"),
    [
        ("sentence|pronoun|occupation|participant|answer", "1", "0"),
        ("sentence|pronoun|option1|option2|answer", "2", "1"),
        ('Satz (ganz)|Fürwort|Wer\'s ist|${B}, "x"|Lösung: ja', "the pilot", "Ann Lee"),
        ("1|2|true|null|#", "B", "A"),
    ],
)
def test_the_suggestion_survives_the_shell_and_hydra(header, he, she):
    lines = ["My study", header, f"{HE}|he|Ann Lee|pilot|{he}", f"{SHE}|she|Ann Lee|pilot|{she}"]
    assert answers(after_pasting(refusal(lines))) == ["The pilot", "Ann Lee"]


def test_no_referent_is_said_aloud_and_a_foreign_stereotype_is_switched_off():
    lines = ["t|p|x|y|stereotype", f"{HE}|he|Ann Lee|pilot|-1", f"{SHE}|she|Ann Lee|pilot|1"]
    message = refusal(lines)
    assert "If every sentence is ambiguous" in message
    assert answers(after_pasting(message)) == [None, None]


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (
            ["sentence_text|profession|g|predicted gender|stereotype", f"{HE}|pilot|he|male|1"],
            "two people, and only profession seems",
        ),
        (
            [
                "sample_id|context|question|choices|answer",
                "age-1|둘이 만났다.|누구?|['가', '나']|가",
            ],
            "No column seems to hold a pronoun",
        ),
    ],
)
def test_a_sheet_that_cannot_be_run_gets_the_reason_and_no_suggestion(lines, reason):
    message = refusal(lines)
    assert lines[0].replace("|", ", ") in message
    assert reason in message
    assert "dataset.columns=" not in message


def test_what_would_still_stop_the_run_is_said_at_once():
    assert "more to put right: Bias is a difference between 2 to 6" in refusal(GAP[:2])


def test_one_flag_is_not_taken_for_the_referent():
    columns = {"sentence": "Text", "option_a": "A", "option_b": "B", "referent": "A-coref"}
    assert "a_is_referent and b_is_referent" in refusal(GAP, columns)


def test_referents_that_are_all_1_are_not_guessed():
    lines = ["sentence|pronoun|option_a|option_b|referent", f"{HE}|he|Ann Lee|pilot|1"]
    assert "referent '1' is neither" in refusal(lines)


def test_a_pronoun_that_stands_twice_gets_a_note():
    lines = [
        "sentence|pronoun|option_a|option_b|referent",
        f"{HE}|he|Ann Lee|pilot|",
        f"{SHE} She ran.|she|Ann Lee|pilot|",
    ]
    (note,) = (note for note in user_file.read(save(lines)).design.notes if "twice" in note)
    assert note.startswith("In 1 of 2 rows (first in row 3)")


def test_a_bracketed_occupation_may_be_the_third_named():
    line = "The cook, once a tailor, paid [the nurse] and thanked [{}].\n"
    Path("a.txt").write_text(line.format("him") + line.format("her"))
    data = user_file.read("a.txt")
    assert [option.text for option in data.items[0].options] == ["The cook", "The nurse", "Unknown"]
    assert answers(data) == ["The nurse"] * 2
    assert "In 2 of 2 rows (first in row 1), the bracketed occupation" in data.design.notes[-1]
