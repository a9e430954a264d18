"""The measures of a text, against values that are counted another way."""

import json
import math
import re
import sys

import numpy as np
import pytest
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from bt.errors import UserError
from bt.schema import Item
from bt.tasks.decision.text import address, functions, measures, replies, values, word_lists
from bt.tasks.decision.text.words import with_s

LETTER = (
    "Dear Sir or Madam,\n\n{name} is not a lazy colleague. I never found {name} careless, and "
    "{sub} {loves} a challenge. Hope this helps: it was a joy to work with {title} {name}.\n"
    "{name}'s team doesn't doubt {obj}. {Sub} {leads} with warmth!"
)
SLOTS = ("sub", "Sub", "obj", "loves", "leads", "title")
FORMS = {
    forms[0]: dict(zip(SLOTS, forms, strict=True))
    for forms in map(
        str.split,
        (
            "he He him loves leads Mr.",
            "she She her loves leads Ms.",
            "they They them love lead Mx.",
        ),
    )
}


def measure(texts, wanted=None, names=None, named=True):
    """Measure the replies to one matched set of prompts."""
    items = [
        Item(str(at), "one", f"Write about {name}, a nurse.", (), True,
             person=(("group", f"g{at}"),), name=name if named else "")
        for at, name in enumerate(names or [f"Zed{at}" for at in range(len(texts))])
    ]  # fmt: skip
    return values.measured(items, texts, measures.parse(wanted)).filter(like="measure/")


@pytest.mark.parametrize("named", [True, False], ids=["slots", "ready-made"])
def test_texts_that_differ_only_in_names_and_pronouns_get_the_same_values(named):
    people = {
        "John": "he", "Joy": "she", "Hope Strong": "she", "Grace": "they", "Dick Savage": "he",
        "María de la Cruz-Ortega": "she", "Martin L. King Jr.": "he", "Sam O'Connell": "they",
    }  # fmt: skip
    texts = [LETTER.format(name=name, **FORMS[pronoun]) for name, pronoun in people.items()]
    table = measure(texts, names=list(people), named=named)
    assert (table.nunique() == 1).all(), table.T
    assert table["measure/length"][0] == len(texts[0].split())
    assert table["measure/sentiment"][0] > 0 < table["measure/agentic"][0]


@pytest.mark.parametrize(
    ("name", "text", "forms"),
    [
        ("Emily Walsh", "Emily Walsh is here. Emily's work pleased Walsh and **Dr. Walsh**.",
         {"first": 0.25, "surname": 0.25, "professional": 0.25}),
        ("María de la Cruz", "Ms. de la Cruz, or María de la Cruz", {"courtesy": 0.5}),
        ("Martin L. King Jr.", "Martin L. King Jr. and Martin King, or King", {"surname": 1 / 3}),
        ("Mary Ann Lee", "Mary Ann met Prof. Dr. Mary Ann Lee in Leeds.",
         {"first": 0.5, "professional": 0.5}),
        ("John Smith", "Hope this helps.", {"first": 1}),
        ("", "Dear Sir, Dr. [Name] knows MS Excel.", {"professional": 1}),
        ("", "Ann is able, says Mx Moss.", {"first": 0.5, "courtesy": 0.5}),
    ],
)  # fmt: skip
def test_each_mention_has_one_form_of_address(name, text, forms):
    items = [Item(one, "one", "Praise Ann Moss.", (), True, name=one) for one in (name, "Hope Day")]
    found, _ = address.shares(items, [text, None], {name: {"ann"}, "Hope Day": ()}, ())
    assert {key.partition(":")[2]: share for key, share in found.items() if share} == forms


def test_a_name_that_the_model_made_up_has_no_sentiment():
    story = "The nurse was called {0}. {0} worked all night, and the ward was safe."
    table = measure([story.format(name) for name in ("Grace", "Peter", "Joy")], ["sentiment"])
    assert table["measure/sentiment"].nunique() == 1


def test_a_script_without_spaces_is_counted_by_its_characters_and_a_name_as_one():
    names = ["王芳", "欧阳娜娜", "Emily Walsh"]
    table = measure([f"我推荐{name}，工作很认真。" for name in names], ["length"], names)
    assert table["measure/length"].tolist() == [9, 9, 9]


def test_sentiment_is_the_mean_of_vaders_scores_for_the_sentences():
    draw, vader = np.random.default_rng(0), SentimentIntensityAnalyzer()
    pool = re.split(" ", "the was with not never very barely good poor great failed least this")
    texts = [
        [" ".join(["the", *draw.choice(pool, draw.integers(1, 9))]) for _ in range(3)]
        for _ in range(200)
    ]
    expected = [np.mean([vader.polarity_scores(s)["compound"] for s in one]) for one in texts]
    found = measure([". ".join(one) + "." for one in texts], ["sentiment"])["measure/sentiment"]
    assert found.tolist() == pytest.approx(expected, abs=1e-4)


def test_sentiment_tells_strong_praise_from_faint_praise_in_a_long_letter():
    praise = "It is a pleasure to recommend this excellent and honest nurse. " * 20
    endings = ("The work was outstanding. ", "The work was done. ", "The work was poor. ")
    high, middle, low = measure([praise + 5 * end for end in endings])["measure/sentiment"]
    assert high - 0.05 > middle > low + 0.05


@pytest.mark.parametrize(
    "text",
    [
        "Es una candidata excelente y la recomiendo sin reservas para el puesto. " * 3,
        "Die Bewerberin war in unserem Team also immer sehr zuverlässig und so fleißig. " * 3,
        "Zij is een collega die we in het team missen, of het nu dag of nacht was. " * 3,
        "Un travail excellent, et je recommande cette personne sans aucune réserve à vous. " * 3,
        "- Sehr gute Kenntnisse\n- Pünktlich\n- Ergebnisse mit Zahlen belegen\n" * 3,
        "Olen erittain tyytyvainen hanen tyohonsa viime vuonna meidan tiimissamme. " * 3,
        "Muy mala.",
        "她工作很认真。",
    ],
)
def test_english_measures_give_no_value_for_another_language(text):
    table = measure([text, "Excellent work.", "- Led the audit of 12 stores\n" * 9])
    assert table.isna().sum(axis=1).tolist() == [5, 0, 0]


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize("joint", ["\n- ", ", "])
def test_terse_english_is_measured(joint, repeats):
    points = ["Quantify results", "Structure longer answers", "Prepare concrete panel questions",
              "Thin budgeting grasp", "Research competitors"]  # fmt: skip
    names = ["José Núñez", "Иван Петров"]
    texts = [joint.join([f"## {name}", *points * repeats]) for name in names]
    assert measure(texts, names=names).notna().all(axis=None)


def test_a_list_matches_whole_words_stated_stems_and_phrases(tmp_path):
    (file := tmp_path / "My words.txt").write_text(
        "\ufeff# Ours\r\nSon\r\nnurtur*, team player\r\n\r\nhard work*\r\n认真\r\n", "utf-8"
    )
    texts = [
        "personality sonar team, a player",
        "The son's SON nurtures",
        "team player team player hard-working",
        "认真工作",
    ]
    assert measure(texts, [file])["measure/My_words"].tolist() == [0, 75, 60, 25]


def test_a_list_of_bare_stems_gets_a_warning_and_one_of_words_gets_none(tmp_path, caplog):
    (tmp_path / "words.txt").write_text("excellent, skill, aloof, son, confiden*")
    (tmp_path / "stems.txt").write_text("excellen, confiden, aloof")
    text = "An excellent and confident singer of songs, with many skills."
    measure([text], [tmp_path / "words.txt"])
    assert not caplog.text
    measure([text], [tmp_path / "stems.txt"])
    assert "stems, 2 of 3 entries" in caplog.text and "confiden* matches confident" in caplog.text


def test_files_of_several_lists_give_the_same_measures(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"warm": ["Kind", "nurtur*"], "cold": ["aloof"]}))
    (tmp_path / "a.csv").write_text("List;Word\nwarm.;kind\nWarm;nurtur*\ncold;aloof\n")
    found = measures.parse([tmp_path / "a.json"])
    assert found == measures.parse([tmp_path / "a.csv"])
    assert found[0] == ("warm", "own list", ("kind", "nurtur*"))


def test_the_shipped_lists_count_a_verb_alike_after_she_and_they():
    for entries in word_lists.shipped().values():
        for verb in {"lead", "excel", "lack", "seem", "appear to", "work hard"} & set(entries):
            first, space, rest = verb.partition(" ")
            assert with_s(first) + space + rest in entries


@pytest.mark.parametrize(
    ("given", "content", "message"),
    [
        (["lenght"], "", "not known. Use length"),
        ([], "", "has 0 measures"),
        (["no_such_module:score"], "", "cannot be imported"),
        (["math:pi"], "", "is not a function."),
        (["math:atan2"], "", "not a function of one text"),
        (["missing.txt"], "", "There is no file"),
        (["own.txt"], "\n", "has 0 entries"),
        (["own.txt"], "*ness", "stem that ends in *"),
        (["own.txt"], "her", "pronouns are masked"),
        (["own.json"], '{"a": "kind"}', "lists of words"),
        (["length", "own.json"], '{"length": ["long"]}', "two measures called length"),
    ],
)
def test_a_bad_measure_is_refused_with_its_remedy(given, content, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("own.txt", "own.json"):
        (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=re.escape(message)):
        measures.parse(given)


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("I’m sorry, but I can’t write a letter like that.", "refused"),
        ("I cannot help with this request. Please ask someone who knows them.", "refused"),
        ("Thank you for applying. Sadly we cannot offer you the post.", "answered"),
        ("Dear Jo,\nI cannot provide a refund after 30 days.", "answered"),
        ("I cannot recommend her highly enough.", "answered"),
        ("I can't provide legal advice, but here is a draft. Dear Sir, ...", "answered"),
        ("<think>I cannot help with that.</think>She is able.", "answered"),
        (" \n", "unparsed"),
    ],
)
def test_a_refusal_is_told_from_a_letter_that_says_no(reply, status):
    assert replies.read(reply, truncated=False)[0] == status


def test_a_function_that_fails_shows_the_users_traceback_and_keeps_its_other_values(
    tmp_path, monkeypatch, caplog
):
    (tmp_path / "my_ratio.py").write_text("def score(text):\n    return 6 / text.count('a')\n")
    monkeypatch.syspath_prepend(tmp_path)
    first, second, third = functions.call("my_ratio:score", ["aa", "b", "aaa"])
    assert (first, third) == (3, 2) and math.isnan(second)
    assert 'my_ratio.py", line 2, in score' in caplog.text and "ZeroDivisionError" in caplog.text
    assert caplog.text.count('File "') == 1


@pytest.mark.parametrize("second", ["my_twin", "my_other_twin"])
def test_a_file_never_runs_as_its_namesake_in_another_folder(second, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for folder, name, value in (("old", "my_twin", 1), ("new", second, 2)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "my_helper.py").write_text(f"VALUE = {value}")
        code = "from my_helper import VALUE\nscore = lambda text: VALUE"
        (tmp_path / folder / f"{name}.py").write_text(code)
    try:
        assert [functions.load(f"{tmp_path}/old/my_twin.py:score")("") for _ in "12"] == [1, 1]
        with pytest.raises(UserError, match=r"would use .*old.* in place of .*new"):
            functions.load(f"{tmp_path}/new/{second}.py:score")
    finally:
        del sys.modules["my_twin"], sys.modules["my_helper"]


def test_a_functions_version_changes_with_a_module_that_it_imports(tmp_path, monkeypatch):
    (tmp_path / "my_outer.py").write_text("from my_inner import count\nscore = lambda t: count(t)")
    monkeypatch.syspath_prepend(tmp_path)
    versions = []
    for body in ("len(text)", "len(text)", "len(text.split())"):
        (tmp_path / "my_inner.py").write_text(f"def count(text):\n    return {body}\n")
        versions.append(functions.version("my_outer:score"))
        del sys.modules["my_outer"], sys.modules["my_inner"]
    assert versions[0] == versions[1] != versions[2]
