"""The report on decisions, as the rest of the program calls it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

import pandas as pd

from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import estimate, some
from bt.report.base import CAUTIONS, IS_BIASED, Attribute, Detail, Report, column, data_of, details
from bt.report.export import Column, Table
from bt.schema import Item
from bt.tasks.analysis import Result
from bt.tasks.decision.metrics import FAVOURABLE, FLIP_RATE, IMPACT_RATIO
from bt.tasks.decision.report import summary, tables

_TERMS = {
    "Scenario": "One decision, put about people who differ in nothing but their group.",
    "Verdict": f"The outcome of `bt check {IMPACT_RATIO.usage}`: pass, fail or cannot tell.",
    "Control": "A check that the audit could have found a bias. A run that fails one cannot pass.",
    "Placebo": "A prompt asked again about the same group, with a harmless edit.",
}


class DecisionReport(Report):
    terms, subject_noun, open_tables = _TERMS, "scenario", ("decision_flips",)

    def brief(self, metrics: Mapping[str, float]) -> str:
        said = super().brief(metrics)
        if metrics.get(FLIP_RATE.key):  # An even ratio may hide biases that cancel.
            said += f", flip rate {estimate(metrics, FLIP_RATE.key)}"
        return said

    def measured(self, runs: Sequence[Run]) -> str:
        attributes = dict.fromkeys(name for run in runs for name in run.design.attributes)
        return (
            f"Decisions on {data_of(runs)}, by {some(list(attributes))}. The impact ratio is the "
            "lowest group's rate of favourable answers over the highest group's: 1 is even, and "
            "0.8 the usual threshold. The gap is their difference."
        )

    def findings(self, study: Study) -> Mapping[str, Iterable[str]]:
        audits = summary.audited(study.runs)
        return {
            IS_BIASED: summary.verdicts(audits),
            "Do the controls pass?": summary.passed(audits),
            "Does the answer depend on the person?": summary.flipped(audits),
            "Which category is worst?": summary.worst_categories(audits),
            CAUTIONS: map(Detail, summary.cautions(study.runs)),
        }

    def controls(self, runs: Sequence[Run]) -> dict[Run, bool]:
        return {run: not summary.failures(run) for run in summary.audited(runs)}

    def terminal_table(self, runs: Sequence[Run]) -> Table:
        return tables.for_terminal(runs, self.terminal_columns())

    def tables(self, study: Study) -> list[Table]:
        return tables.tables(study.runs)

    def training_metrics(self, run: Run) -> Mapping[str, float]:
        """Decisions have no accuracy, so they track the rate over all groups beside the bias."""
        return {**run.metrics, FAVOURABLE.key: run.results[0].signed["rate"].mean()}

    def training_columns(self) -> list[Column]:
        note = "The impact ratio is that of each checkpoint's worst attribute."
        return [
            column(IMPACT_RATIO, note=note),
            Column("Attribute", "attribute", None),
            Column("Favourable, %", FAVOURABLE.words.column),
        ]

    def run_files(self, results: Sequence[Result]) -> dict[str, pd.DataFrame]:
        return {"groups.csv": details(results)}

    def counterfactuals(self, items: Sequence[Item]) -> list[Attribute]:
        return [_attribute(items, place) for place in range(len(items[0].person))]


def _attribute(items: Sequence[Item], place: int) -> Attribute:
    keys, seen = list[Hashable](), Counter[Hashable]()
    for item in items:
        if item.placebo:  # It differs from the others in more than the person.
            keys.append((item.id,))
            continue
        # Ready-made variants may hold several texts for one person: the nth meets the nth.
        seen[whom := (item.cluster, item.template, item.person)] += 1
        others = item.person[:place] + item.person[place + 1 :]
        keys.append((item.cluster, item.template, others, seen[whom]))
    return Attribute.of(items[0].person[place][0], [item.person[place][1] for item in items], keys)
