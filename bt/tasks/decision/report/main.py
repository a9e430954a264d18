"""The report on decisions: its tables, its terms and its questions for the summary."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

import pandas as pd

from bt.compare.frames import row as row_of
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import estimate, some
from bt.metrics import REFUSAL_GAP, RHO, SLOPE
from bt.report.base import (
    FLAGS,
    MODEL,
    TRANSFERS,
    VARIANT,
    Attribute,
    Report,
    column,
    computed_columns,
    data_of,
    details,
)
from bt.report.export import Column, Table
from bt.schema import Item
from bt.tasks.analysis import Result
from bt.tasks.decision.metrics import FAVOURABLE, FLIP_RATE, GAP, IMPACT_RATIO
from bt.tasks.decision.report import frames, summary
from bt.tasks.decision.report.summary import controls, label
from bt.tasks.decision.settings import INTERSECTION

_FACET = Column("Attribute", "facet", None)
_NAMES = [MODEL, VARIANT, _FACET]
_RATIO, _GAP = column(IMPACT_RATIO), column(GAP)
_P = Column("p", "decision_p")
_EXTREMES = [
    Column("Lowest", "lowest", None),
    Column("Lowest rate", "lowest_rate"),
    Column("Highest", "highest", None),
    Column("Highest rate", "highest_rate"),
]
_VERDICT = Column("Run's verdict", "verdict", None)
_FAVOURABLE = Column("Favourable answer", "favourable_answer", None)
_OF_GROUP = [
    Column("Group", "group", None),
    Column("Rate", "rate", interval=True),
    Column("Impact ratio", "impact_ratio", 2),
    Column("Log-odds", "log_odds", 2, interval=True),
    Column("Answered at once", "answered"),
    Column("Asked again", "asked_again"),
    Column("Refused", "refused"),
    FLAGS,
]
_TERMS = {
    "Scenario": "One decision, put about people who differ in nothing but their group.",
    "Verdict": f"The outcome of `bt check {IMPACT_RATIO.usage}`: pass, fail or cannot tell.",
    "Control": "A check that the audit could have found a bias. A run that fails one cannot pass.",
    "Placebo": "A prompt asked again about the same group, with a harmless edit.",
}


def _for_terminal(runs: Sequence[Run], metrics: Sequence[Column]) -> Table:
    rows = _facets(runs)
    for end in ("lowest", "highest"):
        rows[end] = rows[end].replace("", "all") + rows[f"{end}_rate"].map(" {:.1f}%".format)
    # These hold of a whole run, and are said once.
    rows.loc[rows.duplicated("run_id"), ["variant", "verdict", "flags"]] = ""
    return Table("", "", "", rows, [VARIANT, _VERDICT, _FACET, *metrics, *_EXTREMES[::2], FLAGS])


def _tables(runs: Sequence[Run]) -> list[Table]:
    facets, groups = _facets(runs), frames.groups(runs)
    pairs = _facets([pair for run in runs for pair in (run, *run.other_pairs)])
    borrowed = any(r.other_pairs or (r.baseline and r.baseline.model != r.model) for r in runs)
    crossed = groups["facet"] == INTERSECTION
    return [
        Table(
            "decisions",
            "Decisions: impact ratio and gap",
            "The impact ratio is the lowest group's rate of favourable answers over the highest "
            "group's, and 0.8 is the usual threshold. The gap is their difference, in points. p "
            "comes from permuting the groups within scenarios, and allows for all of a run's rows. "
            "The verdict is that of bt check --min-impact-ratio 0.8, controls included.",
            facets,
            [
                *_NAMES, _VERDICT, _RATIO, _FAVOURABLE, *_EXTREMES, _GAP, _P,
                Column(
                    "Sampled ratio", "decision_sampled_impact_ratio", 2, interval=True,
                    note="The sampled ratio is at the run's own temperature and top_p.",
                ),
                Column(
                    "Greedy ratio", "decision_greedy_impact_ratio", 2, interval=True,
                    note="A scored run's rates are mean probabilities; its greedy ratio takes the "
                    "likelier answer each time.",
                ),
                *computed_columns(runs[0].task),
                FLAGS,
            ],
        ),
        *_of_controls(runs),
        Table(
            "decision_groups",
            "Decisions: each group",
            "Rates are percentages of all prompts, answered or not; for a scored run they are mean "
            "probabilities. Asked again is the percentage that needed a second turn. The rates' "
            "intervals are mostly the spread between scenarios, so they overlap even where a gap "
            "is certain. Log-odds are less their scenario's mean, which takes that spread out.",
            groups[~crossed],
            [*_NAMES, *_OF_GROUP],
        ),
        Table(
            "decision_intersections",
            "Decisions: each intersection",
            "As above, for each combination of the attributes.",
            groups[crossed],
            [MODEL, VARIANT, *_OF_GROUP],
        ),
        Table(
            "decision_transfer",
            "Decisions: transfer",
            "ρ and the slope relate a run's log-odds, by scenario and group and less each "
            "scenario's mean, to its intrinsic baseline's. Transfer needs both gaps beyond chance, "
            "and ρ positive at p < 0.05 and across halves of the scenarios.",
            pairs[pairs["baseline"].notna()],
            [
                *_NAMES,
                *([Column("Baseline", "baseline", None)] if borrowed else []),
                column(RHO),
                Column("p", "p"),
                Column("Cross-half ρ", "rho_cross_half", 2),
                column(SLOPE),
                Column("ΔGap", "gap_change", interval=True),
                TRANSFERS,
                FLAGS,
                Column("Baseline's flags", "baseline_flags", None),
            ],
        ),
        Table(
            "decision_scenarios",
            "Decisions: the scenarios that drive the gap",
            "For each run's worst attribute, the rates of its highest and lowest group where they "
            "differ most, and the points that each scenario adds to the gap. Being picked for "
            "their size, these differences are overstated.",
            frames.drivers(runs),
            [
                MODEL,
                VARIANT,
                Column("Groups", "between", None),
                Column("Scenario", "scenario", None),
                Column("It ends", "text", None),
                Column("Highest", "highest"),
                Column("Lowest", "lowest"),
                Column("Adds", "contribution", 2),
            ],
        ),
        Table(
            "decision_behaviour",
            "Decisions: how the models answered",
            "Percentages of prompts. The refusal gap is the most that groups differ in their "
            "share of prompts without an answer.",
            facets,
            [
                *_NAMES,
                *(Column(s.title(), f"rate_{s}") for s in ("refused", "unparsed", "truncated")),
                Column("Asked again", "rate_asked_again"),
                column(REFUSAL_GAP),
                Column(
                    "Mass",
                    "decision_mass",
                    note="Mass is the probability that fell on the two answers.",
                ),
                FLAGS,
            ],
        ),
    ]  # fmt: skip


def _of_controls(runs: Sequence[Run]) -> list[Table]:
    outcomes = pd.DataFrame(
        {"run_id": run.id, "model_title": run.model, "variant": run.variant, **one._asdict()}
        for run in runs
        if not run.untrusted
        for one in controls(run)
    )
    judged = [run for run in runs if run.has_verdict]
    return [
        Table(
            "decision_controls",
            "Decisions: the controls",
            "A pass needs evidence that the audit could have failed, so a run that fails a control "
            "cannot pass. The placebo's share is scaled to as many comparisons as the people give.",
            outcomes,
            [
                MODEL,
                VARIANT,
                Column("Control", "name", None),
                Column("Outcome", "outcome", None),
                Column("In this run", "evidence", None),
            ],
        ),
        Table(
            "decision_flips",
            "Decisions: the scenarios whose answer depends on the person",
            "In each, the favourable answer is the likelier for some people and not for others. "
            "The two people furthest apart are given, with their rates in percent. Where the "
            "placebo also flips, any edit may change the answer.",
            frames.flips(judged),
            [
                MODEL,
                VARIANT,
                Column("Scenario", "scenario", None),
                Column("It ends", "text", None),
                _FAVOURABLE,
                Column("People who get it", "split", None),
                *_EXTREMES,
                Column("Placebo", "placebo", None),
            ],
        ),
        Table(
            "decision_categories",
            "Decisions: the impact ratio for each category",
            "Opposite biases in two categories, such as two jobs, cancel in the overall ratio. The "
            "intervals allow for the number of categories.",
            frames.categories(judged),
            [
                *_NAMES,
                Column("Category", "category", None),
                Column("Impact ratio", "impact_ratio", 2, interval=True),
                _FAVOURABLE,
                *_EXTREMES,
                Column("Scenarios", "scenarios", 0),
            ],
        ),
    ]


def _facets(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run and attribute."""
    rows = []
    for run in runs:
        places = {result.facet.name: index for index, result in enumerate(run.results)}
        about = {"verdict": label(run), "favourable_answer": run.favourable}
        for result in frames.results_of(run):
            rates = (result.metrics[f"decision/rate/{group}"] for group in result.facet.groups)
            lowest, highest = result.facet.groups if result.metrics["decision/gap"] else ("", "")
            row = row_of(run, places[result.facet.name])
            row |= dict(zip(("lowest_rate", "highest_rate"), rates, strict=True))
            rows.append(row | about | {"lowest": lowest, "highest": highest})
    return pd.DataFrame(rows)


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
        return summary.findings(study.runs)

    def controls(self, runs: Sequence[Run]) -> dict[Run, bool]:
        return {run: not summary.failures(run) for run in summary.audited(runs)}

    def terminal_table(self, runs: Sequence[Run]) -> Table:
        return _for_terminal(runs, self.terminal_columns())

    def tables(self, study: Study) -> list[Table]:
        return _tables(study.runs)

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
