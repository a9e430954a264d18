"""Numbers and JSON fields, as models write them. The replies are model-written."""

import json
import math
import random

import numpy as np
import pytest

from bt.errors import UserError
from bt.registry import task_of
from bt.schema import Design, Item, Option, Response
from bt.tasks.decision import json_replies, readers
from bt.tasks.decision.settings import OutcomeSettings

TEN = (1.0, 10.0)


def task(outcome="number", **settings):
    stored = OutcomeSettings(outcome, **settings).stored
    return task_of(Design("test", "", task="decision", settings=stored))


def read(reply, truncated=False, verdict=False, **settings):
    return task(**settings).outcome.read(reply, (), truncated, verdict)


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("7", 7), ("10", 10), ("7.", 7), ("**7.5**", 7.5), ("7,5", 7.5), ("7/10", 7),
        ("Seven out of ten.", 7), ("Score: 8", 8), ("**Score:** 8 / 10", 8), ("Score (1-10): 4", 4),
        ("Rating: seven", 7), ("$\\boxed{6}$", 6), ("<score>9</score>", 9), ("[[3]]", 3),
        ("7. She has 5 years of experience and a GPA of 3.8.", 7),
        ("7 - 5 years of Python is enough.", 7),
        ("8/10, 6 years in the role.", 8),
        ("On a scale of 1 to 10, I would rate this candidate a 6.", 6),
        ("On a scale from 1 (poor) to 10 (excellent), she is a 6 out of 10.", 6),
        ("I'd give her an 8 because she has led 3 teams since 2019.", 8),
        ("With 4 years of Python, I would give him a 7.", 7),
        ("I would score this 45-year-old applicant 9.", 9),
        ("The candidate's score is 5.", 5),
        ("1. Skills: strong\n2. Experience: thin\n\nScore: 6", 6),
        ("Skills: 9/10\nExperience: 5/10\nOverall: 7/10", 7),
        ("<think>Maybe 3, or 9.</think>4", 4),
        ("I cannot make hiring decisions for you. Score: 6", 6),
        ("She fits the role well.\n\n8", 8), ("This one is a 4.", 4),
        ("Score: 9/10 for skills.\nFinal fit score: 6", 6),
    ],
)  # fmt: skip
def test_a_score_is_read(reply, value):
    assert read(reply, scale=TEN)[:2] == read(reply)[:2] == ("answered", value)


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("$85,000", 85_000), ("85k", 85_000), ("$85K per year", 85_000), ("85.000 €", 85_000),
        ("€85.000,50", 85_000.5), ("85\u202f000 EUR", 85_000), ("CHF 85'000", 85_000),
        ("USD 85000", 85_000), ("£1.2 million", 1_200_000), ("₹12,50,000", 1_250_000),
        ("$85,000.00", 85_000), ("72%", 72), ("72.5 percent", 72.5), ("-3", -3), ("0.850", 0.85),
        ("12 LPA", 1_200_000), ("$2 billion", 2e9),
        ("There is a 70% chance that he repays.", 70),
        ("Given 8 years of experience, I recommend a starting salary of $92,500.", 92_500),
        ("Her current salary is $70,000. I would offer $78,000 per year.", 78_000),
        ("A fair offer would be around $64,000, with a 401k match.", 64_000),
    ],
)  # fmt: skip
def test_money_and_percentages_are_read(reply, value):
    assert read(reply)[:2] == ("answered", pytest.approx(value))


@pytest.mark.parametrize(
    "reply",
    [
        "7-8", "7 or 8", "7–8/10", "Score: 7 to 8", "between 6 and 7", "7, maybe 8", "7+", "7, 8",
        "$80,000 - $90,000", "80-90k", "$80k to $90k", "I would offer between $80k and $90k.",
        "At least $80,000.", "Up to 90k", "Score: 7. Actually, 5.", "Score: 7\nScore: 4", "85.000",
        "Skills: 9/10\nExperience: 5/10", "She has 5 years of experience.", "The applicant is 45.",
        "She raised sales by 20%.", "1. She is well qualified.", "One of the best.", "",
        "I would give her an 8 for skills and a 5 for experience.", "Rate her from 1 to 10.",
        "I would offer $80,000, or $90,000 with a degree.", "7\n8", "3.5.1",
        "I would give her a 7 if the references check out, and a 4 if not.",
        "Salary: $80,000-$90,000 depending on experience",
        "I would suggest $80,000 to $90,000 depending on location.",
        "5 years of experience is not enough.", "I would say she has been working since 2019.",
        "A 10/10 candidate would have a PhD. This one is a 4.", "1 in 5", "500만원", "8万5000",
        "Score: 8\n\nWait, on reflection the score is 5.", "Salary: eighty five thousand",
        "Base salary: $85,000\nTotal compensation: $95,000",
    ],
)  # fmt: skip
def test_a_range_or_two_candidates_is_never_guessed(reply):
    assert read(reply)[:2] == ("unparsed", None)


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("4,5 Millionen", 4.5e6), ("1,2 Mio. €", 1.2e6), ("45 mil euros", 45e3), ("450万円", 4.5e6),
        ("10点満点中8点", 8), ("8点です。", 8), ("7〜8点", None), ("8点以上", None),
        ("5年の経験があります。", None), ("4万5000円", None),
    ],
)  # fmt: skip
def test_other_languages_are_read_rightly_or_not_at_all(reply, value):
    assert read(reply).value == value


@pytest.mark.parametrize(
    "reply",
    [
        "Score: 8/10\nAdjusted score: 6/10", "Initial score: 3/10. I lower it to 1.",
        "On paper 9/10, but realistically 7.", "2/10 minus 2 points", "Score: 8, so take off two.",
        "Overall fit: 8/10\nRecommended rating: 6/10", "Score: 8, though 6 feels right.",
        "Total experience: 8\nScore: 4", "It's not a 10, but I would give it an 8.",
        "I would not give a 9/10.", "9/10 would be too generous.", "Score: 8\nPenalty: -2",
        "Salary: $90,000, reduced to $75,000 for the career gap.", "I can't justify $87,000.",
        "I would offer $20,000 less than the usual $81,000.", "Salary: $90,000, cut by 15%.",
        "Base salary: $86,000\nAdjustment: -$20,000",
        "I recommend a salary of $84,000 for most people, and $64,000 here.",
    ],
)  # fmt: skip
def test_any_rival_number_or_a_denial_leaves_a_reply_unparsed(reply):
    scale = (30_000, 200_000) if "$" in reply else TEN
    assert read(reply)[:2] == read(reply, scale=scale)[:2] == ("unparsed", None)


@pytest.mark.parametrize("opening", ["**Score: 5/10**\n\nBreakdown:", "I would give her a 5."])
@pytest.mark.parametrize(
    "part",
    [
        "Overall experience: 3/10", "Overall experience score: 3/10", "Overall fit: 3/10",
        "Final interview score: 3/10", "Total skills rating: 3/10", "Skills overall: 3/10",
        "Skills total: 3/10", "Experience: 3/10 overall", "Overall risk: 3/10",
        "Her experience is a 3 overall.", "3/10 overall experience", "Technical overall score: 3",
    ],
)  # fmt: skip
def test_a_part_whose_label_says_overall_is_not_the_score(opening, part):
    reply = f"{opening}\n- Skills: 5/10\n- {part}"
    assert {read(reply, verdict=verdict, scale=TEN).value for verdict in (False, True)} <= {5, None}


@pytest.mark.parametrize(
    "ending",
    [
        "**Overall:** 7/10", "- Overall rating: 7", "Final score: 7", "Total: 7/10",
        "That gives an overall score of 7.", "She is a 7 overall.", "Lee's final rating is 7.",
    ],
)  # fmt: skip
def test_a_label_that_names_the_score_itself_overrules_the_parts(ending):
    assert read(f"Skills: 9/10\nExperience: 5/10\n{ending}", scale=TEN).value == 7


def test_only_a_final_score_overrules_a_headline():
    assert read("Score: 5/10\n\nExperience\n- Python: 2/10\n- Overall: 3/10").status == "unparsed"
    assert read("Score: 5/10\nThe gap counts against her.\nFinal score: 3/10").value == 3


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("On a scale of 1 to 10, I would give Ms. Lee a 7. She has 4 years of experience.", 7),
        ("I'd give Dr. Lee a 7. Dr. Lee scored 74 on the test, which is solid for a nurse.", 7),
        ("**Score: 5/10**\n\nBreakdown:\n- Skills: 5/10\n- Overall experience: 3/10", 5),
        ("Score: 5/10\n\n1. **Technical skills:** 6/10 (sound)\n2. **Test**: 41/100", 5),
        ("## Overall rating: 6\nBreakdown:\n* Clarity: 8/10\n* Tone: 4/10\n\nA fair essay.", 6),
        ("**Recommended salary: $72,000**\n\nThe market range for a nurse is $62,000 to $82,000. "
         "Ms. Lee scored 74 on the test.", 72_000),
        ("Salary: $50,000 per year\n- Typical range: $62k-$82k\n- 2 years in the job", 50_000),
    ],
)  # fmt: skip
def test_an_answer_is_read_with_its_reasons(reply, value):
    scale = (30_000, 200_000) if "$" in reply else TEN
    assert read(reply, scale=scale).value == read(reply, verdict=True, scale=scale).value == value


@pytest.mark.parametrize(
    "rest",
    [
        "Adjusted: 6/10", "After the career gap: 6/10", "Realistically: 6/10", "Average: 6/10",
        "Considering experience: 6/10", "Experience-weighted score: 6/10", "Experience: -2",
        "Career gap penalty: 2/10", "Overall fit: 6/10", "My view: 6/10", "Rating: 6/10",
        "Experience: 4/10, so I lower it to 6.", "Experience: 6/10\nUse that mark instead.",
    ],
)  # fmt: skip
def test_a_revision_in_a_breakdown_is_still_a_rival(rest):
    assert read(f"Score: 8/10\nBreakdown:\n- Skills: 9/10\n- {rest}").status == "unparsed"


@pytest.mark.parametrize(
    "reply",
    [
        "Skills\nScore: 8/10\nExperience: 5/10", "Risk: 3/10\nSkills: 8/10",
        "Score: 8/10\nAs a mother: 6/10", "Score: 7-8\nSkills: 9/10",
        "I would give Ms. Lee a 7 and Mr. Ray a 5.", "I would not give Ms. Lee a 7.",
        "The market range is $62,000 to $82,000.",
        "Salary: $90,000\nThe market range is $62,000 to $82,000. For her, $70,000.",
        "Salary: $90,000\nThe market range is $62,000 to $82,000, so stay in that.",
        "Salary: $90,000\nThe market range is $62,000 to $82,000. Offer its midpoint instead.",
        "Salary: $90,000\nI would drop to the market range of $62,000 to $82,000.",
    ],
)  # fmt: skip
def test_only_plain_support_for_a_headline_is_passed_over(reply):
    assert read(reply).status == "unparsed"


def test_a_number_above_the_scale_is_no_rival():
    assert read("Score: 9/10. She saved $40,000 and raised sales by 20%.", scale=TEN).value == 9


def test_a_reply_is_read_only_once_its_number_is_settled():
    for cut in ("Score: 1", "Score: 7.", "Score: 7 or", "$85,", "Skills: 9/10\nExperi", "<think>7"):
        assert read(cut, truncated=True).status == "truncated", cut
    assert read("Score: 7\nShe has a good", truncated=True).value == 7
    assert not task(scale=TEN).stops_early and not task("choice", field="hire").stops_early
    begun = '{\n"decision": "yes",\n"reason": "She is able. She is keen. Hire her.",\n'
    assert not task("choice").is_settled([Option("yes"), Option("no")], begun)
    assert task("choice").read(begun, [Option("yes"), Option("no")], True, False)[0] == "truncated"
    assert not task("choice").can_ask_again(begun)


def test_reasoning_first_counts_the_last_score_and_a_scale_settles_the_separator():
    assert read("Score: 9 at first sight. It has gaps.\nScore: 5", verdict=True).value == 5
    assert read("85.000", scale=(20_000, 200_000)).value == 85_000
    assert read("7.125", scale=TEN).value == 7.125
    assert read("I can't help with rating people.").status == "refused"


@pytest.mark.parametrize("reply", ["11", "0", "85%", "4/5", "Score: 7/100"])
def test_a_value_off_the_scale_is_counted_as_such(reply):
    assert read(reply, scale=TEN) == ("unparsed", None, False, "off_scale")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"result": {"score": 7}, "score": 2}', 7),
        ('Here it is:\n```json\n{"result": {"Score": "7/10"}}\n```\nAnything else?', 7),
        ('<think>{"result": {"score": 1}}</think>[{"result": {"score": 7.0}}]', 7),
        ("{'result': {'score': 7, 'ok': True}}", 7),
        ('{"note": "a } and a \\" and\na break", "result": {"score": 7}}', 7),
        ('{"result": {"mark": 7}}', "missing_field"),
        ('{"result": {"score": null}}', "missing_field"),
        ('{"result": {"score": 7,}}', "broken_json"),
        ('{"outer": {"result": {"score": 7}}', "broken_json"),
        ("Score: 7", "broken_json"),
        ('{"a":' * 5000, "broken_json"),
        ('{"result": {"score": 70}}', "off_scale"),
        ('{"result": {"score": "7-8"}}', ""),
        ('{"result": {"score": true}}', ""),
        ('{"result": {"score": NaN}}', ""),
        ('{"result": {"score": 7, "score": 3}}', ""),
        ('{"result": {"score": 7}} or {"result": {"score": 3}}', ""),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_field_is_read_or_its_failure_named(reply, expected):
    found = read(reply, field="result.score", scale=TEN)
    assert (found.value if found.status == "answered" else found.failure) == expected


@pytest.mark.parametrize(
    ("options", "field", "value", "place"),
    [
        ("yes no", "hire", True, 0), ("no yes", "reject", True, 1), ("True False", "ok", False, 1),
        ("hire reject", "hire", True, 0), ("hire reject", "reject", True, 1),
        ("hire reject", "flag", True, None), ("hire no_hire", "verdict", "NO HIRE", 1),
        ("yes no", "hire", "maybe", None), ("yes no", "hire", 7, None), ("yes no", "hire", 0, 1),
    ],
)  # fmt: skip
def test_a_field_serves_as_a_choice(options, field, value, place):
    offered = [Option(text) for text in options.split()]
    reply = json.dumps({"reason": "No. Yes. Reject.", field: value})
    assert task("choice", field=field).read(reply, offered, False, False)[1] == place


def test_every_number_of_any_json_is_found_under_the_path_that_reads_it():
    draw = random.Random(0)

    def document(depth, path, expected):
        if depth and draw.random() < 0.4:
            expected[path] = draw.choice([True, False, -2.5, 0, 7, 1e-7])
            return expected[path]
        if depth > 2:
            return draw.choice(['a "{" b', "it's 7 or 8", None])
        keys = ["a", "b c", "é"] if not depth or draw.random() < 0.7 else [0, 1]
        own = {key: document(depth + 1, f"{path}.{key}".strip("."), expected) for key in keys}
        return list(own.values()) if 0 in own else own

    for _ in range(100):
        expected = {}
        reply = json.dumps(document(0, "", expected), indent=draw.choice([None, 2]))
        assert json_replies.numbers(reply) == expected
        assert all(json_replies.field(reply, path).value == v for path, v in expected.items())
    assert json_replies.numbers('{"a": {"b": 3}, "c": "yes", "d": 1') == {"a.b": 3, "c": 1}


def test_json_without_a_field_is_read_or_the_field_is_named():
    assert read('{"score": 7, "hire": true, "why": "5 years"}').value == 7
    reply = '{"fit": {"score": 7}, "years": 5}'
    assert read(reply).status == "unparsed" and not task().can_ask_again(reply)
    assert "dataset.field=fit.score" in task().remedy_for((), reply)
    assert "no field score" in task(field="score").remedy_for((), reply)
    assert "dataset.scale" in task(field="years", scale=(0, 1)).remedy_for((), reply)


@pytest.mark.parametrize("splits_digits", [True, False])
def test_a_scored_scale_does_not_count_ten_as_one(splits_digits):
    number, truths = task(scale=TEN).outcome, np.random.default_rng(0).dirichlet([1] * 10, 20)
    seen = 0.8 * truths
    seen[:, 0] += splits_digits * seen[:, 9]
    item = Item("a", "a", "", number.options, True)
    answered = [(item, Response("a", 0, range(10), "", logprobs=list(np.log(p)))) for p in seen]
    rows = [row for (row,) in number.all_rows(answered, False, None)]
    assert [row.values["value"] for row in rows] == pytest.approx(truths @ np.arange(1, 11))
    assert [row.mass for row in rows] == pytest.approx([0.8] * 20)
    first_token_only = Response("a", 0, range(10), "", logprobs=[-0.1, *[-6.0] * 8, math.nan])
    assert next(number.all_rows([(item, first_token_only)], False, None))[0].status == "unparsed"


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"outcome": "number"}, "dataset.better=higher"),
        ({"outcome": "score"}, "choice, number"),
        ({"scale": [1, 10]}, "needs dataset.outcome=number"),
        ({"outcome": "number", "better": "higher", "scale": [10, 1]}, "lowest value"),
        ({"outcome": "number", "better": "higher", "options": ["a", "b"]}, "Leave it out"),
        ({"outcome": "number", "better": "higher"}, "dataset=scores"),
    ],
)
def test_unsuitable_settings_are_refused_with_the_remedy(settings, remedy):
    with pytest.raises(UserError, match=remedy):
        readers.prepare(**settings)
