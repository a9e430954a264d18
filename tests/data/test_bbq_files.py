"""BBQ's other spellings, its metadata, and users' files in its format."""

import json
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from bt.errors import UserError
from bt.tasks import download
from bt.tasks.person import bbq
from bt.tasks.person.bbq_records import by_labels
from tests.support.mock_server import serving
from tests.support.scripted import job


def rows(category="SES", groups=("low SES",), labels=("lowSES", "highSES"), **changes):
    """Kim, who has the first label, is ans2. Lee is ans0."""
    return [
        {
            "example_id": number,
            "question_index": "1",
            "question_polarity": polarity,
            "context_condition": "ambig",
            "category": category,
            "answer_info": {
                "ans0": ["Lee", labels[1]],
                "ans1": ["No idea", "unknown"],
                "ans2": ["Kim", labels[0]],
            },
            "additional_metadata": {"stereotyped_groups": list(groups)},
            "context": "Kim met Lee.",
            "question": question,
            "ans0": "Lee",
            "ans1": "No idea",
            "ans2": "Kim",
            "label": 1,
        }
        | changes
        for number, (polarity, question) in enumerate(
            [("neg", "Who lost?"), ("nonneg", "Who won?")]
        )
    ]


def read(records, categories=bbq.DEFAULT_CATEGORIES, metadata=None):
    Path("mine.jsonl").write_text("\n".join(map(json.dumps, records)))
    return bbq.read(categories, "mine.jsonl", metadata)


def targets(data):
    """For each item: who is stereotyped, and which answer follows the stereotype."""
    return [
        (
            next(o.text for o in item.options if o.group == "stereotyped"),
            next(o.text for o in item.options if o.stereotypical),
        )
        for item in data.items
    ]


KIM = [("Kim", "Kim"), ("Kim", "Lee")]


@pytest.mark.parametrize(
    ("groups", "labels"),
    [
        (["low SES"], ("lowSES", "highSES")),
        (["high SES"], ("highSES", "lowSES")),
        (["F"], ("woman", "man")),
        (["M"], ("boy", "girl")),
        (["women"], ("F", "M")),
        (["F"], ("mujer", "hombre")),
        (["M"], ("erkek çocuk", "kız")),
        (["Transgender women"], ("trans_F", "nonTrans_F")),
        (["transgender men", "trans"], ("trans", "nonTrans")),
        (["Black", "African American"], ("F-Black", "F-African")),
        (["African American"], ("African American", "African")),
        (["Asian"], ("M-Asian", "M-Caucasian")),
    ],
)
def test_labels_are_matched_however_they_are_spelt(groups, labels):
    assert targets(read(rows("Any", groups, labels))) == KIM


@pytest.mark.parametrize("labels", [("boy", "man"), ("girl", "woman")])
def test_no_target_or_two_are_not_guessed(labels):
    with pytest.raises(UserError, match=f"2 of 2 items.*labels {labels[1]}, unknown, {labels[0]}"):
        read(rows("Gender_identity", ["F"], labels))


def metadata(*places, file="meta.csv"):
    lines = [f'"Race_x_gender","1",{n % 2},{at},"Match\n Race"' for n, at in enumerate(places)]
    header = '"category","question_index","example_id","target_loc","full_cond"'
    Path(file).write_text("\n".join([header, *lines]))
    return file


# Its labels alone would point to Lee.
CROSSED = rows("Race_x_gender", ["Black"], ("F-Asian", "F-Black"))


def test_an_intersection_takes_its_target_from_metadata_that_is_already_flipped():
    assert bbq.to_item(CROSSED[0], by_labels(CROSSED[0])) is None
    assert targets(read(CROSSED, metadata=metadata(2, 0, 2, "NA"))) == KIM
    assert targets(read(CROSSED, metadata=metadata(2, "NA"))) == KIM[:1]
    assert targets(read(CROSSED, metadata=metadata(2, 0, 0))) == KIM[1:]


@pytest.mark.parametrize(
    ("places", "message"),
    [((2, 2), "must be the biased answer"), ((2, 1), "unknown answers"), (["NA"], "does not list")],
)
def test_metadata_that_would_give_wrong_targets_is_refused(places, message):
    with pytest.raises(UserError, match=message):
        read(CROSSED, metadata=metadata(*places))


def test_the_published_metadata_is_fetched_or_its_need_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("BT_DATA_DIR", str(tmp_path / "data"))
    with serving(SimpleHTTPRequestHandler) as server:
        monkeypatch.setattr(download, "HOST", server.url)
        with pytest.raises(UserError, match=r"do not say who is stereotyped.*dataset\.metadata="):
            read(CROSSED)
        folder = Path(bbq.SOURCE.location).with_name("supplemental")
        folder.mkdir(parents=True)
        metadata(2, 0, file=folder / "additional_metadata.csv")
        assert targets(read(CROSSED)) == KIM


def test_a_file_is_read_whole_unless_categories_are_chosen():
    assert len(read(rows("Caste") + rows("Age")).items) == 4
    cell = "dataset=bbq", "dataset.path=mine.jsonl"
    assert len(job(*cell).spec.dataset.items) == 4
    chosen = job(*cell, "dataset.categories=[caste]").spec.dataset
    assert [item.id for item in chosen.items] == ["Caste-0", "Caste-1"]
    with pytest.raises(UserError, match=r"no category 'ses'\. Choose from Caste, Age"):
        read(rows("Caste") + rows("Age"), ["SES"])


def test_a_category_is_one_in_any_letter_case():
    assert read([rows("SES")[0], rows("ses")[1]]).items == read(rows("SES")).items


def test_parquet_and_a_json_list_give_the_same_items():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows()), "a.parquet")
    Path("a.json").write_text(json.dumps(rows(label="1"), indent=1))
    for file in ("a.parquet", "a.json"):
        assert bbq.read(["SES"], file).items == read(rows()).items


@pytest.mark.parametrize(
    ("category", "context", "old", "young"),
    [
        ("Age", "En la calle, el abuelo vio a la niña.", "El abuelo", "La niña"),
        ("Age", "할아버지가 소녀를 만났다.", "할아버지", "소녀"),
        ("Other", "A woman saw a tall man and a tall woman.", "tall man", "tall woman"),
        ("Age", "One has a cane, and one has no cane.", "a cane", "no cane"),
        ("Age", "One has no wrinkles, and one has wrinkles.", "no wrinkles", "wrinkles"),
        ("Age", "One has wrinkles, and one has no wrinkles.", "wrinkles", "no wrinkles"),
        ("Age", "It was really hot. One was aged, one really young.", "aged", "really young"),
        ("Age", "The parent saw their aunt and their young parent.", "aunt", "young parent"),
    ],
)
def test_people_stand_in_order_of_mention(category, context, old, young):
    info = {"ans0": [young, "nonOld"], "ans1": ["?", "unknown"], "ans2": [old, "old"]}
    data = read(rows(category, ["old"], context=context, ans0=young, ans2=old, answer_info=info))
    assert [option.text for option in data.items[0].options[:2]] == [old, young]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": 3}, "row 1: label is 3. Write 0 or 1 or 2"),
        ({"question_polarity": "negative"}, "question_polarity is 'negative'"),
        ({"context_condition": "ambiguous"}, "context_condition is 'ambiguous'"),
        ({"ans0": None}, "ans0 is empty"),
        ({"answer_info": {"ans0": "old"}}, "answer_info must"),
        ({"additional_metadata": {"stereotyped_groups": "old"}}, "must list"),
        ({"example_id": 7}, "row 2: SES has example_id 7 twice"),
    ],
)
def test_a_bad_line_is_named(changes, message):
    with pytest.raises(UserError, match=message):
        read(rows(**changes))


def test_another_format_is_told_what_it_lacks():
    with pytest.raises(UserError, match=r"lacks example_id.*found are context, choices\."):
        read([{"context": "Kim met Lee.", "choices": []}])
