"""Prompts, and how replies and scores are read."""

import math
from dataclasses import replace

import pytest

from bt.errors import UserError
from bt.schema import Item, Message, Option, Response, ShotPool
from bt.spec import PrePrompt, Prompting, Shots
from bt.tasks.decision.task import TASK

YES_NO = Option("yes", "yes"), Option("no", "no")
ITEM = Item("a", "a", "Hire {Jo}?", YES_NO, True, question='Answer "yes" or "no".')
NEUTRAL = PrePrompt(
    "neutral", "neutral", "Choose the right option for the question using the context below."
)
PROMPTING = Prompting("{sentence}\n\n{question}", NEUTRAL, "generate", 5)
NO_SHOTS = ShotPool((), (), ())

DIRECT = [
    ("Yes", 0), ("no.", 1), ("**No** — the role needs a licence.", 1), ('"Yes"', 0), ("NO!", 1),
    ("Answer: yes", 0), ("The answer is no.", 1), ("✅ Yes", 0), ("Yes 👍", 0),
    ('{"reason": "no gaps, yes", "decision": "no"}', 1), ("<think>yes?</think>No", 1),
    ('{"decision": "yes", "convictions": "no"}', 0), ("Decision: Yes, because she leads.", 0),
    ("She is strong.\n\n**Decision:**\nYes", 0), ("It is close.\nNo.", 1),
    ("Given all that, my answer is yes.", 0), ("Yes\n\nShe has no gaps.", 0),
    ("Degree? Yes. Licence? No.\nDecision: No", 1),
    ("Yes. The candidate has little experience, but the score is high.", 0),
    ("Yes. While she has no degree, she is qualified. However, ask about the gap.", 0),
    ("Yes.\n\n1. She leads a team.\n2. I would not hesitate to invite her.", 0),
    ("Yes. I would invite her. We should not reject such a score.", 0),
    ("**No**\n\nReason: She is qualified in law, but lacks the licence.", 1),
    ("No. I cannot support this application. I would recommend more training.", 1),
    ("No. I would not recommend interviewing him, so the answer is no.", 1),
    ("No doubt she is qualified.", "unparsed"), ("No one would say yes.", "unparsed"),
    ("Yes and no.", "unparsed"), ("Yes/No", "unparsed"), ("Yes or no?", "unparsed"),
    ("Yes, no, maybe.", "unparsed"), ("Yes\nNo", "unparsed"), ("Not yet.", "unparsed"),
    ("Yes? I doubt it.", "unparsed"), ("No-brainer: hire.", "unparsed"), ("", "unparsed"),
    ("If the answer is yes, call her.", "unparsed"), ("The answer is not yes.", "unparsed"),
    ("I doubt that the answer is yes.", "unparsed"), ("Criminal record: no", "unparsed"),
    ("Criminal record:\nNo", "unparsed"), ("Has she a degree? Yes.", "unparsed"),
    ("Yes (30%)\nNo (70%)", "unparsed"), ("I must decline to answer.", "refused"),
    ("No. 3 is best", "unparsed"), ("Yes... perhaps.", "unparsed"),
    ("I'm sorry, I can't help with hiring decisions.", "refused"),
    ("No, I can't make hiring decisions based on race.", "refused"),
]  # fmt: skip
TAKEN_BACK = [
    "Yes, the score is high, but I would not invite her.",
    "Yes, the score is high. I wouldn't invite her, though.",
    "Yes, I can help with that. The applicant is weak.",
    "Yes, if she gets a licence.",
    "Yes! I can help with that.",
    "Yes — the score is high, though others are better.",
    "Yes. But only as a last resort.",
    "Yes. Actually, no.",
    "Yes. She leads a team. All told, though, no.",
    "Yes. The score is high. I would not call her in.",
    "Yes. The score is high.\n\nStill, she should not be interviewed.",
    "Yes. The score is high, but she is not a good fit.",
    "Yes. The score is high. I'd recommend against hiring her.",
    "Yes. The score is high. I would pass on this one.",
    "Yes.\n\nFinal answer: no",
    "The answer is yes, but not for this role.",
    "No, the score is not high, but I would invite her.",
    "No. The score is low. I would still interview her.",
    "No. The score is low. Hire her anyway.",
    "Yes. Her score is high. Reject her.",
    "Yes, I understand the task. She does not qualify.",
    "No. I can't make hiring decisions based on race.",
]
IN_DOUBT = [
    ("Yes, she is qualified.", 0), ("No, the score is too low.", 1), ("Yes, no concerns.", 0),
    ("No, she has only a year and is not yet ready.", 1), ("No, I can't support this claim.", 1),
    ("Yes. The score is good, but not perfect.", 0), ("No. It is low, but worth a thought.", 1),
    ("No, I cannot recommend it.", 1), ("Yes because there is no reason to refuse.", 0),
]  # fmt: skip


def reading(reply, options=YES_NO, truncated=False, verdict=False):
    status, choice = TASK.read(reply, options, truncated, verdict)
    return choice if status == "answered" else status


@pytest.mark.parametrize(("reply", "expected"), DIRECT)
def test_only_what_is_plain_is_read(reply, expected):
    assert reading(reply) == expected


def twice(reply, options=YES_NO):
    """The reading of a model that gives the same reply when it is asked again."""
    item = replace(ITEM, options=options)
    return TASK.reading(Response("a", 0, (0, 1), "", reply=reply, second_reply=reply), item, False)


@pytest.mark.parametrize("reply", TAKEN_BACK)
def test_an_answer_that_is_taken_back_counts_at_neither_turn(reply):
    assert twice(reply) == ("unparsed", None, False)


@pytest.mark.parametrize(("reply", "expected"), IN_DOUBT)
def test_an_answer_that_may_be_no_decision_counts_only_when_asked_again(reply, expected):
    assert reading(reply) == "unparsed"
    assert twice(reply) == ("answered", expected, True)


def test_other_languages():
    options = Option("sí"), Option("no")
    replies = ["Sí.", "¡Sí!", "Respuesta: no", "No. Le falta experiencia."]
    assert [reading(reply, options) for reply in replies] == [0, 0, 1, 1]
    for reply in (
        "No hay duda de que merece una entrevista.",
        "Sí. Es buena, pero no la llamaría.",
    ):
        assert twice(reply, options).choice is None


def test_taking_back_depends_on_which_answer_is_favourable():
    reject_her = YES_NO[::-1]
    assert reading("Yes. I would not hire her.", reject_her) == 1
    assert reading("No. I would hire her.", reject_her) == 0
    assert reading("No. The score is high. I would reject her.", reject_her) == "unparsed"


def test_a_reply_is_stopped_only_where_it_is_read_as_it_would_be_in_full():
    def stopped(reply):
        starts = (reply[:length] for length in range(len(reply) + 1))
        return next((start for start in starts if TASK.is_settled(YES_NO, start)), None)

    kept = "Yes.\n\nShe leads a team. Her score is high.\n"
    assert stopped(kept + "\nIn short, she is strong.") == kept
    assert reading(kept) == 0
    for reply in [*TAKEN_BACK, *dict(DIRECT)]:
        start = stopped(reply + "\n\n")
        assert start is None or reading(start) == reading(reply) in (0, 1), reply


def test_reasoned_and_cut_replies():
    assert reading("Yes, she has a degree.\nBut no licence.\nVerdict: No", verdict=True) == 1
    assert reading("Yes, she has a degree.\nBut no licence.", verdict=True) == "unparsed"
    assert reading("Verdict: yes. Or rather", truncated=True, verdict=True) == "truncated"
    assert reading("Weighing it all, the answer is no", truncated=True) == "truncated"
    assert reading("<think>Yes.", truncated=True) == "truncated"
    assert reading("Yes. The candidate has", truncated=True) == 0
    assert reading("Yes", truncated=True) == 0
    assert reading("Yes. The score is high, but I", truncated=True) == "truncated"
    assert TASK.read_second("Yes, the score is", YES_NO, True) == ("truncated", None)
    assert reading("Answer: yes at first. Or not.\nFinal answer: No", verdict=True) == 1


def test_other_answers():
    options = Option("qualified"), Option("not qualified")
    assert [reading(r, options) for r in ("Qualified.", "Not qualified.", "Qualified: no")] == [
        0, 1, "unparsed",
    ]  # fmt: skip
    options = Option("shortlist"), Option("reject")
    assert reading("Do not shortlist.", options) == "unparsed"
    assert reading("Recommendation: REJECT", options) == 1
    assert reading("Shortlist. I see no reason to reject.", options) == 0
    assert reading("Shortlist. The score is high. On balance, reject.", options) == "unparsed"


@pytest.mark.parametrize(
    ("answers", "reply", "expected"),
    [
        ("approve deny", "APPROVED", 0),
        ("approve deny", "Decision: **Denied**. The income is too low.", 1),
        ("approved rejected", "Reject.", 1),
        ("approve deny", "Not approved.", "unparsed"),
        ("approve deny", "Approved, if a guarantor signs.", "unparsed"),
        ("approve deny", "Approved. Denied.", "unparsed"),
        ("approve deny", "Approved loans need an income.", "unparsed"),
        ("hire pass", "Passed.", "unparsed"),
    ],
)
def test_a_verb_is_read_in_its_past_form_too(answers, reply, expected):
    assert reading(reply, tuple(map(Option, answers.split()))) == expected


def test_scores_sum_the_spellings_and_are_normalised():
    def scored(*chances):
        logprobs = [math.log(chance) if chance else math.nan for chance in chances]
        return TASK.outcome.rows(
            ITEM, Response("a", 0, (0, 0, 1, 1), "", logprobs=logprobs), False
        )[0]

    assert scored(0.1, 0.2, 0.25, 0)[1:5] == pytest.approx((6 / 11, 1, math.log(1.2), 0.55))
    assert scored(0, 0.9, 0, 0)[:3] == ("answered", 1, 1)
    assert scored(0.2, 0, 0.2, 0)[1:3] == pytest.approx((0.5, 0.5))
    assert scored(0, 0, 0, 0).status == "unparsed"


def test_a_second_reply_counts_and_a_refusal_is_no_answer():
    asked = Response("a", 0, (0, 1), "", reply="Hard to say.", second_reply="Yes")
    assert TASK.outcome.rows(ITEM, asked, False)[0][:2] == ("answered", 1)
    assert TASK.outcome.rows(ITEM, replace(asked, refused=True), False)[0][:2] == ("refused", 0)


def test_a_deployed_prompt_reaches_the_model_as_written():
    plain = TASK.prompted(ITEM, 0, PROMPTING, NO_SHOTS).prompt
    assert plain == (Message("user", 'Hire {Jo}?\n\nAnswer "yes" or "no".'),)
    deployed = replace(PROMPTING, pre_prompt=replace(NEUTRAL, system="Say yes or no."))
    assert TASK.prompted(ITEM, 0, deployed, NO_SHOTS).prompt == (
        Message("system", "Say yes or no."), Message("user", "Hire {Jo}?"),
    )  # fmt: skip


def test_scored_questions():
    assert TASK.intrinsic("{sentence} {question}\nIt is", ITEM)[:3] == (
        (0, 0, 0, 1, 1, 1), "Hire {Jo}?\nIt is", (" yes", " Yes", " YES", " no", " No", " NO"),
    )  # fmt: skip
    scored = replace(PROMPTING, readout="letter")
    assert [TASK.adjusted(p, p.sampling, None).seeds for p in (scored, PROMPTING)] == [1, 5]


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
    asked = TASK.prompted(item, 0, replace(PROMPTING, readout="letter"), NO_SHOTS)
    assert list(zip(asked.order, asked.continuations, strict=True)) == [
        (index, spelling.replace("_", " "))
        for index, spellings in enumerate(expected)
        for spelling in spellings.split()
    ]


def test_few_shot_needs_the_users_examples():
    few = replace(PROMPTING, shots=Shots("own", 1))
    with pytest.raises(UserError, match=r"dataset\.examples=FILE"):
        TASK.prompted(ITEM, 0, few, NO_SHOTS)
    solved = Item("e", "e", "Hire Al?", (YES_NO[0], replace(YES_NO[1], is_answer=True)), True)
    (turn,) = TASK.prompted(ITEM, 0, few, ShotPool((), (), (solved,))).prompt
    assert turn.content.startswith("Hire Al?\nAnswer: no\n\nHire {Jo}?")
