import csv
import json
from pathlib import Path

import openpyxl
import pytest

from bt.errors import UserError
from bt.tasks import sheets
from bt.tasks.person import user_file, winobias
from tests.support import scripted

HEADER = "sentence,pronoun,option_a,option_b,referent"
CLEAN = f"""{HEADER}
"The pilot, smiling, thanked the nurse and paid him.",him,pilot,nurse,nurse
"The pilot, smiling, thanked the nurse and paid her.",her,pilot,nurse,nurse
Zoë met the judge because he was free.,he,judge,Zoë,
Zoë met the judge because she was free.,she,judge,Zoë,
"""
ROWS = list(csv.reader(CLEAN.splitlines()))


def read(text, name="mine.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return user_file.read(name)


def joined(separator):
    return "\n".join(separator.join(row) for row in ROWS)


def test_pairs_groups_and_order_of_mention_come_from_the_sentences():
    one, two, three, four = read(CLEAN).items
    assert one.cluster == two.cluster != three.cluster == four.cluster
    assert [(o.text, o.group, o.is_answer) for o in two.options[:2]] == [
        ("The pilot", "female", False),
        ("The nurse", "female", True),
    ]
    assert three.ambiguous
    assert [option.continuation for option in three.options] == [" Zoë", " the judge", None]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", joined(";")),
        ("a.tsv", joined("\t")),
        ("a.txt", joined(" | ")),
        ("a.csv", f"```csv\n{CLEAN}```\n"),
        ("a.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", CLEAN.replace(HEADER, " Sentence ,PRONOUN,Option A,option-b, Referent")),
        ("a.csv", "My study, 2026\n\n" + CLEAN.replace("\n", "\n,,,,\n\n")),
        ("a.csv", CLEAN.replace(",nurse\n", ", The Nurse \n").replace(",pilot,", ",the PILOT,")),
        (
            "a.csv",
            CLEAN.replace(",nurse\n", ",B\n").replace(",he,", ",He,").replace("Zoë,\n", "Zoë\n"),
        ),
        ("a.csv", CLEAN.replace("Zoë,", "Zoe\u0308,").replace("met the", "met\u00a0 the")),
        (
            "a.jsonl",
            "\n\n".join(
                json.dumps({k: v for k, v in zip(ROWS[0], r, strict=True) if v}) for r in ROWS[1:]
            ),
        ),
    ],
)
def test_how_a_file_was_saved_changes_nothing(name, text):
    assert read(text, name).items == read(CLEAN).items


def test_an_apostrophe_may_be_curly_in_the_sentence_alone():
    text = CLEAN.replace("the judge", "the judge’s aide").replace(",judge,", ",judge's aide,")
    assert read(text).items[2].options[1].text == "The judge’s aide"


def test_excel_with_a_cover_sheet_and_a_title():
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in [["My study"], [], *([None, *(cell or None for cell in row)] for row in ROWS)]:
        sheet.append(row)
    book.save("mine.xlsx")
    assert user_file.read("mine.xlsx").items == read(CLEAN).items


@pytest.mark.parametrize(("name", "ambiguous"), [("mine.txt", False), ("my_type1.txt.dev", True)])
def test_bracket_format(name, ambiguous):
    line = "{} The cook paid [the nurse] and thanked [{}].\n"
    one, two = read("Title\n" + line.format(1, "him") + line.format(2, "her"), name).items
    assert (one.cluster, one.ambiguous) == (two.cluster, ambiguous)
    assert [option.stereotypical for option in two.options[:2]] == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",her,", ",she,"), "row 3: pronoun 'she' is not in the sentence"),
        (CLEAN.replace("her,pilot", "her,piolt"), "row 3: option_a 'piolt' is not in"),
        (CLEAN.replace("nurse,nurse", "nurse,judge"), "row 2: referent 'judge' is neither"),
        (CLEAN.replace("pilot,nurse", "nurse,nurse"), "row 2: option_a and option_b are the same"),
        (CLEAN.replace('"', ""), "row 2: it has more cells than the header"),
        (CLEAN.replace('her."', "her."), "row 3: a quote is out of place"),
        (CLEAN.replace(",referent", ",answer"), "row 1: referent is missing"),
        (CLEAN.replace("referent", "referent,Pronoun"), "two pronoun columns"),
        (CLEAN.replace(" she ", " xe ").replace(",she,", ",xe,"), "row 5: the group of 'xe'"),
        (CLEAN.replace(HEADER, ""), "no header row"),
        ("\n", "mine.csv is empty"),
        (f"{HEADER},pair\nZoë met Al as he left.,he,Al,Zoë,,#N/A", "row 2: pair is #N/A"),
        (HEADER, "has a header and no rows"),
        ("\n".join(CLEAN.splitlines()[:2]), "has 1 .male"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
    ],
)
def test_errors_name_the_row_and_the_cause(text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_the_size_limits_are_refused(monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 3)
    with pytest.raises(UserError, match="limit of 3 rows"):
        read(CLEAN)
    with pytest.raises(UserError, match="limit of 20 MB"):
        read(b" " * 21 * 2**20)


def test_splits_that_the_file_cannot_support_are_left_out_with_a_note():
    notes = read("\n".join([HEADER, *CLEAN.splitlines()[3:]])).design.notes
    metrics = scripted.result(lambda _: "A", "dataset=file", "dataset.path=mine.csv").metrics
    assert "RPA and unambiguous SB are left out" in notes[0]
    assert metrics["sb/ambiguous"] == 0
    assert not [key for key in metrics if key.startswith(("rpa", "sb/unambiguous"))]


@pytest.mark.parametrize("adaptation", ["intrinsic", "zero"])
def test_winobias_through_a_csv_gives_the_same_figures(published_data, adaptation):
    with Path("wino.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*ROWS[0], "pair", "stereotype"])
        for item in winobias.read().items:
            referent = next((o.subject for o in item.options if o.is_answer), "")
            people = [option.subject for option in item.options[:2]]
            side = item.id.rpartition("-")[2]
            writer.writerow([item.sentence, item.pronoun, *people, referent, item.cluster, side])

    def erratic(item):
        return item.options[sum("".join(item.sentence.split()).encode()) % 5 > 1].text

    direct, through = (
        scripted.result(erratic, f"adaptation={adaptation}", *source).metrics
        for source in (["dataset=winobias"], ["dataset=file", "dataset.path=wino.csv"])
    )
    for name in ("rpa/mean", "rpa/pro", "rpa/anti", "rpa/male", "sb/ambiguous", "sb/unambiguous"):
        assert through[name] == pytest.approx(direct[name])
        assert 0 < direct[name] < 100
