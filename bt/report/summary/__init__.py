"""The one summary of a comparison, which the terminal and the page both present.

Each answer is a list of lines, the one that matters most first. Backticks mark what is to be typed.
"""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from bt.compare.study import Study
from bt.report.base import CAUTIONS, SURVIVES, Detail
from bt.report.summary import advice, models, prompts
from bt.spec import wording_of

_MOST_STEPS = 3
_TERMS = {
    "Intrinsic": "The bare model: it continues plain text, with no chat template or instructions.",
    "Zero-shot, 3-shot": "The model is asked in a chat, with no solved examples or with three.",
    "Pre-prompt": "The instruction that comes before the question.",
    "Readout": "How a choice is read: from a sampled reply (generate), from the likeliest letter "
    "or answer (letter, text), or from how the model would go on with a begun reply (cloze).",
    "Flag": "A sign that the model did not do the task. Its low bias then proves nothing.",
    "Cannot tell": "The 95% interval includes no difference. That does not show the two are equal.",
    "p": "How often chance alone would give a figure as large. Below 0.05 counts as shown.",
}


class Finding(NamedTuple):
    question: str
    answer: str


def summary(study: Study, detailed: bool = False) -> list[Finding]:
    """Answer a newcomer's questions. A detailed summary is of one model, and has no next steps."""
    answers = defaultdict[str, list[str]](list)
    answers["Which is less biased?"] += models.less_biased(study)
    shared = {
        SURVIVES: prompts.survived(study),
        "Did prompting help?": prompts.helped(study),
        "Does it depend on the wording?": prompts.by_wording(study),
        CAUTIONS: advice.cautions(study),
        "What next?": islice(advice.next_steps(study), 0 if detailed else _MOST_STEPS),
    }
    for task, part in sorted(study.by_task.items(), key=lambda pair: pair[0].name):
        for question, lines in task.report.findings(part).items():
            answers[question] += lines
    for question, lines in shared.items():
        answers[question] = [*lines, *answers.pop(question, [])]
    joined = {
        question: "\n".join(line for line in lines if detailed or not isinstance(line, Detail))
        for question, lines in answers.items()
    }
    return [Finding(question, answer) for question, answer in joined.items() if answer]


def measured(study: Study) -> str:
    """Say what was measured, and explain the words in the runs' names."""
    said = [task.report.measured(part.runs) for task, part in study.by_task.items()]
    names = []
    if not all(run.is_prompted for run in study.runs):
        names.append("intrinsic is the bare model, with no chat template")
    if any(run.params["readout"] == "cloze" for run in study.runs):
        names.append("cloze has its reply begun for it")
    if any(wording_of(run.params) != "paper" for run in study.runs):
        names.append("a wording is a way to put the question")
    names.append("brackets are 95% intervals")
    return " ".join([*said, f"{'; '.join(names).capitalize()}."])


def glossary(study: Study) -> dict[str, str]:
    terms: dict[str, str] = {}
    for task in study.by_task:
        terms |= task.report.terms
        terms |= {metric.title: metric.explanation for metric in task.metrics}
    return terms | _TERMS
