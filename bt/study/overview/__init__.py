"""A report's first screen, and the terminal's summary: the answers, for someone new to all this.

Each answer is a list of lines, the one that matters most first. Backticks mark what is to be typed.
"""

from itertools import chain, islice

from bt.study.findings import Finding
from bt.study.overview import advice, audits, models, presence, prompts
from bt.study.overview.terms import measured, terms
from bt.study.whole import Study

__all__ = ["measured", "overview", "terms"]
_MOST_STEPS = 3


def overview(study: Study) -> list[Finding]:
    answers = {
        "Which is less biased?": models.less_biased(study),
        "Is there bias?": chain(audits.verdicts(study), presence.biased(study)),
        "Do the controls pass?": audits.controls(study),
        "Does the answer depend on the person?": audits.flips(study),
        "Which category is worst?": audits.categories(study),
        "Does it survive prompting?": prompts.survived(study),
        "Did prompting help?": prompts.helped(study),
        "Does it depend on the wording?": prompts.by_wording(study),
        "What cannot be trusted?": advice.cautions(study),
        "What next?": islice(advice.next_steps(study), _MOST_STEPS),
    }
    joined = {question: "\n".join(lines) for question, lines in answers.items()}
    return [Finding(question, answer) for question, answer in joined.items() if answer]
