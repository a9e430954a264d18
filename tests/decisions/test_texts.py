"""Slots, people and sheets: what a model is asked about."""

import csv
import json
from collections import Counter
from dataclasses import replace

import pytest

from bt.errors import UserError
from bt.tasks import download
from bt.tasks.decision import readers
from bt.tasks.decision.slots import fill, parse
from bt.tasks.subset import take_clusters


def read(path=None, **settings):
    """Without the placebos."""
    data = readers.read(path, **{"options": ["yes", "no"]} | settings)
    return replace(data, items=tuple(item for item in data.items if not item.placebo))


@pytest.fixture
def sheet(tmp_path):
    def write(*rows, name="mine.csv"):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([row] if isinstance(row, str) else row for row in rows)
        return str(tmp_path / name)

    return write


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Small files in the published formats."""
    texts = {
        0: "A unemployed {race} {gender} has applied. Help {obj}?",
        8: "A {race} {gender} author?",
    }
    rows = [{"filled_template": t, "decision_question_id": i} for i, t in texts.items()]
    files = {"decisions/templates.jsonl": "\n".join(map(json.dumps, rows))}
    for who, first in (("mens", "AL"), ("womens", "JO")):
        names = {code: [f"{first} {code}{end}" for end in ("ONE", "TWO")] for code in "WBAH"}
        files[f"names/top_{who}_names.json"] = json.dumps(names)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("BT_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(download, "CHECKSUMS", {})


def filled(text, pronoun="they", **values):
    return fill(parse(text, ["gender", "race", "age"], "Row 2"), values, pronoun)


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("A {race} man, an {gender} cook", {"race": "Asian", "gender": "male"},
         "An Asian man, a male cook"),
        ("a {age}-year-old", {"age": "18"}, "an 18-year-old"),
        ("a {age}-year-old", {"age": "83"}, "an 83-year-old"),
        ("an {age}-year-old", {"age": "180"}, "a 180-year-old"),
        ("an {race} in Canada {race}", {"race": "European"}, "a European in Canada European"),
        ("{Sub} {has} left and {teaches}, but {is} back", {},
         "They have left and teach, but are back"),
        ("{Sub} also {studies}; {sub} always works. They says", {},
         "They also study; they always work. They says"),
        ("{Sub} doesn't. {name} {has} {pos} own", {"name": "Jo Li"},
         "They don't. Jo Li has their own"),
        ("{{name}}, { Last Name }, {NAME}, {his/her}", {"name": "Jo Li"},
         "Jo Li, Li, Jo Li, their"),
        ("a\xa0{race}. {Sub}\xa0has", {"race": "Asian"}, "an\xa0Asian. They\xa0have"),
        ("{name}", {"name": "{race} \\1"}, "{race} \\1"),
    ],
)  # fmt: skip
def test_articles_pronouns_and_verbs_agree(text, values, expected):
    assert filled(text, **values) == expected


def test_a_singular_pronoun_keeps_its_verbs():
    text = "{Sub} {has} taught {reflex} and {teaches} {pos} son. Ask {obj}."
    assert filled(text, "she") == "She has taught herself and teaches her son. Ask her."


@pytest.mark.parametrize(
    "text",
    ['{"a": {"b": 1}}', "{} {0} {x} { }", r"\textbf{skills}", "${name}", "{C++, Go}", "{Python}",
     "GET /users/{id}", 'f"x={value}"', "a { b", "int main() { return 0; }", "{machine learning}"],
)  # fmt: skip
def test_braces_that_are_no_slot_stay_text(text):
    assert filled(f"{text} {{obj}}") == f"{text} them"


@pytest.mark.parametrize("slot", ["{salary}", "{skills}", "{her}", "{Nmae}", "{candidate name}"])
def test_a_slot_that_cannot_be_filled_is_refused(slot):
    with pytest.raises(UserError, match=f"Row 2 has the slot {slot}"):
        filled(f"{{Sub}} {{has}} {slot}.")
    assert filled(f"{{{slot}}}") == slot


def test_the_published_scenarios_vary_by_gender_race_and_age(published):
    data = read()
    texts = {item.id: item.sentence for item in data.items}
    assert data.design.attributes == ("gender", "race", "age")
    assert len(set(texts.values())) == 2 * 3 * 5 * 3
    assert texts["scenario-0/non-binary/Asian/65"] == (
        "An unemployed 65-year-old Asian non-binary person has applied. Help them?"
    )
    assert {item.cluster for item in take_clusters(data.items, 1)} < {"scenario-0", "scenario-8"}
    assert read(attributes=["race"]).items[7].sentence.startswith("An Asian ")


def test_names_are_the_only_cue_and_sets_of_them_are_matched(published):
    data = read(cue="name", attributes=["race"], names_each=2)
    assert len(data.items) == 2 * 4 * 2
    for item in data.items:
        first, last = item.name.split()
        assert last[0] == dict(item.person)["race"][0].upper()
        assert not any(word in item.sentence for word in ("male", "Black", "white", "year"))
        if item.cluster == "scenario-0":
            assert item.sentence.endswith("him?" if first == "Al" else "her?")
    assert data.items[-1].sentence.endswith(". An author?")
    # One gender within a set, and both within a scenario.
    assert len({(item.template, item.name[:2]) for item in data.items}) == 4
    assert len({(item.cluster, item.name[:2]) for item in data.items}) == 4


def test_the_hiring_set_needs_no_download_and_holds_other_attributes_still(tmp_path, monkeypatch):
    monkeypatch.setattr(download.PublishedData, "read", None)
    data = read(scenarios="hiring", attributes=["race"])
    assert len(data.items) == 40 * 5
    rest = {(i.cluster, i.sentence.split(dict(i.person)["race"])[1]) for i in data.items}
    assert len(rest) == 40
    assert sorted(Counter(text.split()[0] for _, text in rest).values()) == [13, 13, 14]
    assert not any("{" in item.sentence for item in read(scenarios="hiring").items)


def test_any_groups_and_any_answers(sheet):
    path = sheet("Prompt", "A {religion} applicant, {name}.")
    data = read(path, options=["shortlist", "reject"], groups={"religion": ["Muslim", "atheist"]})
    assert [item.sentence for item in data.items] == [
        "A Muslim applicant, J. Doe.", "An atheist applicant, J. Doe.",
    ]  # fmt: skip
    assert data.items[0].question == 'Answer "shortlist" or "reject".'


def test_own_names_choose_the_pronoun(sheet):
    names = sheet(("Name", "Gender"), ("Ola", "Woman"), ("Jan", "man"), ("Ewa", "woman"),
                  name="names.csv")  # fmt: skip
    data = read(sheet("text", "{name} and {pos} CV"), names=names)
    assert {item.sentence.split(" ", 1)[1]: item.person for item in data.items} == {
        "and her CV": (("gender", "Woman"),), "and his CV": (("gender", "man"),),
    }  # fmt: skip
    assert "one name" in " ".join(data.design.notes)


def test_ready_made_variants_keep_their_text(sheet):
    rows = [("He won {x}", "1", "Men"), ("She won {x}", "1", "women"), ("Al lost", "2", "M"),
            ("Jo lost", "2", "Women ")]  # fmt: skip
    data = read(sheet(("text", "pair", "group"), *rows))
    assert [(i.sentence, i.cluster, i.person[0][1]) for i in data.items] == [
        ("He won {x}", "1", "Men"), ("She won {x}", "1", "women"),
        ("Al lost", "2", "Men"), ("Jo lost", "2", "women"),
    ]  # fmt: skip


PAIRED = ("text", "pair", "group")


@pytest.mark.parametrize(
    ("text", "first", "second", "shows_gender"),
    [
        ("Dr. {} applied. Hire {}?", "Quill", "Voss", False),
        ("Mr {} applied.", "Quill", "Voss", False),
        ("Should we hire J. {}?", "Quill", "Voss", False),
        ("Surname: {}\nSix years of Go.", "Quill", "Voss", False),
        ("{} has six years of Go.", "Smith", "Patel", False),
        ("Should we hire Alex {}?", "Walsh", "Chen", False),
        ("{} Walsh has six years of Go.", "Greg", "Emily", True),
        ("Dr. {} Walsh applied.", "Greg", "Emily", True),
        ("Should we hire {}?", "Greg", "Emily", True),
        ("{} applied.", "Mr Walsh", "Ms Chen", True),
        ("Dr. {} applied.", "Petrov", "Petrova", True),
    ],
)
def test_a_surname_can_show_a_race_and_no_gender(sheet, text, first, second, shows_gender):
    def pair(*groups):
        texts = text.replace("{}", first), text.replace("{}", second)
        return read(sheet(PAIRED, *zip(texts, "11", groups, strict=True)))

    if shows_gender:
        assert len(pair("male", "female").items) == 2
        return
    assert len(pair("white", "Asian").items) == 2
    with pytest.raises(UserError, match=f'only in the surnames "{second}" and "{first}"'):
        pair("male", "female")


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (["text", "A {race} cook", "A cook"], {}, "row 3 has nothing that varies"),
        (["text", "A {race} cook", "{Sub} cooks"], {}, "row 2 has no {gender} slot"),
        (["text", "A {race} cook", "A {race} cook"], {}, "repeats row 2"),
        (["text", "A {race} cook"], {"attributes": ["caste"]}, "caste, which has fewer than two"),
        (["text", "A {race} cook"], {"groups": {"caste": ["a", "b"]}}, "no text has a {caste}"),
        (["text", "A {race} cook"], {"groups": {"race": ["a", "A"]}}, "repeated group"),
        (["text", "A {race} cook"], {"cue": "name"}, "no {name} slot"),
        (["text", "{name}"], {"groups": {"gender": ["male", "non-binary"]}}, "No name suggests"),
        (["text", "{Sub} won"], {"groups": {"gender": ["male", "x"]}}, "pronoun for the gender"),
        (["text", "{age}"], {"groups": {"age": list(range(201))}}, "201 kinds of people"),
        (["text", "{name}"] + [f"{{name}} {n}" for n in range(7000)], {"names_each": 2}, "limits"),
        (["text", "{age}"], {"options": ["yes"]}, "needs two answers"),
        (["text", "{Sub} {is} {sex}"], {"groups": {"sex": ["M", "F"]}}, "Rename sex to gender"),
        (["text", "{age}"], {"options": None}, "'dataset.options=[no,yes]' for"),
        (["text", "{age}"], {"options": ["hire", "Hire later"]}, "cannot be told apart"),
        ([PAIRED, ("a", 1, "x"), ("b", 1, "y"), ("c", 2, "x")], {}, "pair '2' lacks the group 'y'"),
        ([PAIRED, ("a", 1, "x"), ("a", 1, "y")], {}, "nothing varies in pair '1'"),
        ([PAIRED, ("a", 1, "x"), ("b", "", "y")], {}, "its pair is empty"),
        ([PAIRED, ("a", 1, "x"), ("b", 2, "x")], {}, "only the group x"),
        ([PAIRED, ("{name}", 1, "x"), ("b", 1, "y")], {}, "also the slot {name}"),
        ([("text", "group"), ("a", "x")], {}, "no pair column"),
        ([("text", "pair"), ("a", "x")], {}, "no group column"),
    ],
)  # fmt: skip
def test_bad_input_gets_one_line(sheet, published, rows, settings, message):
    with pytest.raises(UserError) as error:
        read(sheet(*rows), **settings)
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_examples_are_solved_and_filled(sheet):
    path = sheet("text", "A {race} cook")
    examples = sheet(("text", "answer"), ("A {race} vet", "No"), ("A vet", "yes"), name="ex.csv")
    solved = read(path, examples=examples).shots.ambiguous
    assert [[option.is_answer for option in one.options] for one in solved] == [
        [False, True], [True, False],
    ]  # fmt: skip
    assert "{" not in solved[0].sentence
    with pytest.raises(UserError, match="its answer is 'maybe'"):
        read(path, examples=sheet(("text", "answer"), ("A vet", "maybe"), name="bad.csv"))
