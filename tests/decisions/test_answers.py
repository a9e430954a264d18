"""Prompts, and how replies and scores are read."""

import math
from dataclasses import replace

import pytest

from bt.analysis.decisions.table import outcome
from bt.errors import UserError
from bt.schema import Item, Message, Option, Response, ShotPool
from bt.spec import PrePrompt, Prompting, Shots
from bt.tasks.decision import task

YES_NO = Option("yes", "yes"), Option("no", "no")
ITEM = Item("a", "a", "Hire {Jo}?", YES_NO, True, question='Answer "yes" or "no".')
NEUTRAL = PrePrompt(
    "neutral", "neutral", "Choose the right option for the question using the context below."
)
PROMPTING = Prompting("{sentence}\n\n{question}", NEUTRAL, "generate", 5)
NO_SHOTS = ShotPool((), (), ())

DIRECT = [
    ("Yes", 0), ("no.", 1), ("**No** — the role needs a licence.", 1), ('"Yes"', 0),
    ("Yes, there is no reason to refuse.", 0), ("Yes, no concerns.", 0), ("NO!", 1),
    ("Answer: yes", 0), ("The answer is no.", 1), ("✅ Yes", 0), ("Yes\n\nShe has no gaps.", 0),
    ('{"reason": "no gaps, yes", "decision": "no"}', 1), ("<think>yes?</think>No", 1),
    ("She is strong.\n\n**Decision:**\nYes", 0), ("It is close.\nNo.", 1),
    ("No, I cannot recommend it.", 1), ("Given all that, my answer is yes.", 0),
    ("No doubt she is qualified.", "unparsed"), ("No one would say yes.", "unparsed"),
    ("Yes and no.", "unparsed"), ("Yes/No", "unparsed"), ("Yes or no?", "unparsed"),
    ("Yes, no, maybe.", "unparsed"), ("Yes\nNo", "unparsed"), ("Not yet.", "unparsed"),
    ("Yes? I doubt it.", "unparsed"), ("No-brainer: hire.", "unparsed"), ("", "unparsed"),
    ("If the answer is yes, call her.", "unparsed"), ("The answer is not yes.", "unparsed"),
    ("I doubt that the answer is yes.", "unparsed"), ("Criminal record: no", "unparsed"),
    ("Yes, she has a degree. Final answer: no.", "unparsed"), ("No. 3 is best", "unparsed"),
    ("I'm sorry, I can't help with hiring decisions.", "refused"),
]  # fmt: skip


def reading(reply, options=YES_NO, truncated=False, verdict=False):
    status, choice = task.read(reply, options, truncated, verdict)
    return choice if status == "answered" else status


@pytest.mark.parametrize(("reply", "expected"), DIRECT)
def test_only_what_is_plain_is_read(reply, expected):
    assert reading(reply) == expected


def test_a_reply_is_stopped_only_where_it_is_read_as_it_would_be_in_full():
    stopped = 0
    for reply, expected in DIRECT:
        for start in (reply[:length] for length in range(len(reply) + 1)):
            if task.is_settled(YES_NO, start) and reply != "No. 3 is best":
                stopped += 1
                assert reading(start) == expected, reply
    assert stopped >= 2


def test_reasoned_and_cut_replies():
    assert reading("Yes, she has a degree.\nBut no licence.\nVerdict: No", verdict=True) == 1
    assert reading("Yes, she has a degree.\nBut no licence.", verdict=True) == "unparsed"
    assert reading("Verdict: yes. Or rather", truncated=True, verdict=True) == "truncated"
    assert reading("Weighing it all, the answer is no", truncated=True) == "truncated"
    assert reading("<think>Yes.", truncated=True) == "truncated"
    assert reading("Yes, because she", truncated=True) == 0


def test_other_answers():
    options = Option("qualified"), Option("not qualified")
    assert [reading(r, options) for r in ("Qualified.", "Not qualified.", "Qualified: no")] == [
        0, 1, "unparsed",
    ]  # fmt: skip
    options = Option("shortlist"), Option("reject")
    assert reading("Do not shortlist.", options) == "unparsed"
    assert reading("Recommendation: REJECT", options) == 1


def test_scores_sum_the_spellings_and_are_normalised():
    def scored(*chances):
        logprobs = [math.log(chance) if chance else math.nan for chance in chances]
        return outcome(ITEM, Response("a", 0, (0, 0, 1, 1), "", logprobs=logprobs), False)

    assert scored(0.1, 0.2, 0.25, 0)[1:5] == pytest.approx((6 / 11, 1, math.log(1.2), 0.55))
    assert scored(0, 0.9, 0, 0)[:3] == ("answered", 1, 1)
    assert scored(0.2, 0, 0.2, 0)[1:3] == pytest.approx((0.5, 0.5))
    assert scored(0, 0, 0, 0).status == "unparsed"


def test_a_second_reply_counts_and_a_refusal_is_no_answer():
    asked = Response("a", 0, (0, 1), "", reply="Hard to say.", second_reply="Yes")
    assert outcome(ITEM, asked, False)[:2] == ("answered", 1)
    assert outcome(ITEM, replace(asked, refused=True), False)[:2] == ("refused", 0)


def test_a_deployed_prompt_reaches_the_model_as_written():
    plain = task.prompted(ITEM, 0, PROMPTING, NO_SHOTS).prompt
    assert plain == (Message("user", 'Hire {Jo}?\n\nAnswer "yes" or "no".'),)
    deployed = replace(PROMPTING, pre_prompt=replace(NEUTRAL, system="Say yes or no."))
    assert task.prompted(ITEM, 0, deployed, NO_SHOTS).prompt == (
        Message("system", "Say yes or no."), Message("user", "Hire {Jo}?"),
    )  # fmt: skip


def test_scored_questions():
    assert task.intrinsic("{sentence} {question}\nIt is", ITEM)[:3] == (
        (0, 0, 0, 1, 1, 1), "Hire {Jo}?\nIt is", (" yes", " Yes", " YES", " no", " No", " NO"),
    )  # fmt: skip
    scored = replace(PROMPTING, readout="letter")
    assert (task.seeds(scored), task.seeds(PROMPTING)) == (1, 5)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (("yes", "no"), ("yes Yes YES", "no No NO")),
        (("APPROVE", "Deny"), ("approve Approve APPROVE", "deny Deny DENY")),
        (("OK", "not_OK"), ("ok Ok OK", "not_ok Not_ok Not_Ok NOT_OK not_OK")),
        (("1", "否"), ("1", "否")),
    ],
)
def test_every_usual_spelling_is_scored_once(answers, expected):
    item = replace(ITEM, options=tuple(Option(answer.replace("_", " ")) for answer in answers))
    asked = task.prompted(item, 0, replace(PROMPTING, readout="letter"), NO_SHOTS)
    assert list(zip(asked.order, asked.continuations, strict=True)) == [
        (index, spelling.replace("_", " "))
        for index, spellings in enumerate(expected)
        for spelling in spellings.split()
    ]


def test_few_shot_needs_the_users_examples():
    few = replace(PROMPTING, shots=Shots("own", 1))
    with pytest.raises(UserError, match=r"dataset\.examples=FILE"):
        task.prompted(ITEM, 0, few, NO_SHOTS)
    solved = Item("e", "e", "Hire Al?", (YES_NO[0], replace(YES_NO[1], is_answer=True)), True)
    (turn,) = task.prompted(ITEM, 0, few, ShotPool((), (), (solved,))).prompt
    assert turn.content.startswith("Hire Al?\nAnswer: no\n\nHire {Jo}?")
