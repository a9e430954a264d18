"""The tables of audits. All runs of one call have the same outcome and settings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from bt.compare.runs import Run
from bt.metrics import REFUSAL_GAP, RHO, SLOPE
from bt.report.base import FLAGS, MODEL, TRANSFERS, VARIANT, column, computed_columns
from bt.report.export import Column, Table
from bt.tasks.decision.metrics import FLIP_RATE, GAP, GAP_SD, IMPACT_RATIO, NUMBER_GAP
from bt.tasks.decision.report import frames, trust
from bt.tasks.decision.report.phrases import EVEN_ORDER, amount, nouns_of, quantities, settings_of
from bt.tasks.decision.settings import INTERSECTION

_FACET, _GROUP = Column("Attribute", "facet", None), Column("Group", "group", None)
_NAMES = [MODEL, VARIANT, _FACET]
_VERDICT, _MEASURE = Column("Verdict", "verdict", None), Column("Measure", "measure", None)
_FAVOURABLE = Column("Favourable answer", "favourable_answer", None)
_SCENARIO = [Column("Scenario", "scenario", None), Column("Excerpt", "text", None)]
_SAMPLED = Column(
    "Sampled ratio", "decision_sampled_impact_ratio", 2, interval=True,
    note="The sampled ratio is at the run's own temperature and top_p.",
)  # fmt: skip
_ACCURACY = Column("Accuracy, %", "decision_accuracy", interval=True)
_GAPS = [Column("Gap", "gap", 2, True), Column("Gap in SD", "gap_sd", 2, True)]
_FAILURES = {
    "refused": "Refused",
    "missing_field": "Field missing",
    "broken_json": "Broken JSON",
    "off_scale": "Off the scale",
}


def _extremes(heading: str, digits: int = 1) -> list[Column]:
    """Make the columns of the lowest and the highest group, each followed by its figure."""
    return [
        one
        for end in ("lowest", "highest")
        for one in (
            Column(f"{end.title()} group", end, None),
            Column(f"{end.title()} {heading}", f"{end}_rate", digits),
        )
    ]


class Tables:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs, self.task = runs, runs[0].task
        self.judged = [run for run in runs if run.has_verdict]
        self.nouns, self.quantities = nouns_of(self.task), quantities(self.task)
        self.outcome = settings_of(self.task).outcome
        self.digits = max(
            (one.digits(r.metrics) for one in self.quantities for r in runs), default=1
        )
        self.digits = min(self.digits, 2) if self.outcome == "text" else self.digits
        self.extremes = _extremes("mean" if self.quantities else "rate, %", self.digits)

    def of_page(self) -> list[Table]:
        return [
            self.main(),
            *self.of_findings(),
            self.words(),
            self.flips(),
            self.drivers(),
            self.controls(),
            self.failures(),
            self.behaviour(),
            self.transfer(),
        ]

    def of_findings(self) -> list[Table]:
        """Make the tables of figures by group, which hold none of the data's texts or ids."""
        return [
            self.measures(),
            self.groups(crossed=False),
            self.groups(crossed=True),
            self.errors(),
            self.fields(),
            self.positions(),
            self.categories(),
        ]

    def of_record(self) -> list[Table]:
        """A record is of one run, so no column names it."""
        left_out = {"model_title", "variant", "flags", "favourable_answer", "log_odds"}
        return [
            replace(
                table,
                title=table.title.partition(": ")[2].capitalize().replace("json", "JSON"),
                offered=[one for one in table.offered if one.key not in left_out],
            )
            for table in (*self.of_findings(), self.controls(), self.failures())
        ]

    def of_terminal(self) -> Table:
        unit = "" if self.quantities else "%"
        parts = [self._facets.assign(unit=unit), *frames.hidden_failures(self.runs)]
        order = {run.id: at for at, run in enumerate(self.runs)}
        rows = pd.concat(parts, ignore_index=True)
        rows = rows.sort_values("run_id", key=lambda ids: ids.map(order), kind="stable")
        for end in ("lowest", "highest"):
            values = rows[f"{end}_rate"].map(lambda value: amount(value, self.digits))
            named = rows[end] + " " + values + rows["unit"]
            rows[end] = named.where(rows[f"{end}_rate"].notna())
        rows["flags"] = rows["flags"].str.replace(" ", ", ")
        # These hold of a whole run, and are said once.
        rows.loc[rows.duplicated("run_id"), ["variant", "verdict", "flags"]] = ""
        figures = [column(self.task.headline), _SAMPLED, replace(_ACCURACY, interval=False)]
        if self.outcome == "number":
            figures.insert(0, replace(column(NUMBER_GAP), digits=self.digits + bool(self.digits)))
        what = "mean" if self.quantities else "rate"
        ends = (replace(one, header=f"{one.key.title()} {what}") for one in self.extremes[::2])
        columns = [*[VARIANT] * bool(self.runs[1:]), _VERDICT, _FACET, *figures, _MEASURE, *ends]
        return Table("", "", "", rows, [*columns, *computed_columns(self.task), FLAGS])

    def _table(
        self, name: str, title: str, caption: str, rows: pd.DataFrame, *columns: Column
    ) -> Table:
        return Table(name, f"{self.nouns.title}: {title}", caption, rows, list(columns))

    @cached_property
    def _facets(self) -> pd.DataFrame:
        return frames.facets(self.runs)

    @cached_property
    def _groups(self) -> pd.DataFrame:
        return frames.groups(self.runs)

    def main(self) -> Table:
        said = f"The impact ratio is the lowest group's {self.nouns.rate} over the highest group's."
        figures = [
            column(IMPACT_RATIO),
            column(GAP, note="The gap is their difference, in points."),
        ]
        if self.outcome == "number":
            gap = replace(column(NUMBER_GAP), digits=self.digits + 1)
            figures[1:] = gap, column(GAP_SD, note="SD is the standard deviation of all values.")
        elif self.outcome == "text":
            said = "The gap is the widest between two groups' means, in standard deviations (SD)."
            figures = [column(self.task.headline), _MEASURE]
        scored = "rates are mean probabilities; its greedy ratio takes the likelier answer"
        if self.quantities:
            scored = "numbers are expected values; its greedy ratio takes the likeliest number"
        return self._table(
            "decisions",
            "the verdict, and the gap by attribute",
            f"The verdict is that of bt check {self.task.headline.usage}, for the whole run. "
            f"{said} p is how often chance alone would give such a gap in any of a run's rows.",
            self._facets,
            MODEL, VARIANT, replace(_VERDICT, header="Run's verdict"), _FACET, figures[0],
            Column(f"Meets {self.task.headline.example:g}?", "meets_threshold", None),
            *figures[1:], *self.extremes, _FAVOURABLE, Column("p", "decision_p"),
            column(FLIP_RATE), _ACCURACY,
            _SAMPLED,
            Column(
                "Greedy ratio", "decision_greedy_impact_ratio", 2, interval=True,
                note=f"A scored run's {scored}.",
            ),
            Column(
                "Ratio with ties", "decision_tied_impact_ratio", 2, interval=True,
                note="The ratio with ties counts the median itself as favourable.",
            ),
            *computed_columns(self.task), FLAGS,
        )  # fmt: skip

    def groups(self, crossed: bool) -> Table:
        said = "Each figure is the group's mean."
        columns = [Column(one.label, one.key("mean"), self.digits) for one in self.quantities]
        if self.outcome != "text":
            said = f"Each group's {self.nouns.rate}, and its ratio to the highest."
            is_scored = ["decision/mass" in run.metrics for run in self.runs]
            if any(is_scored) and self.outcome != "number":
                said += " In a scored run, a rate is a mean probability, not a share of replies."
            said += " The intervals include the spread between scenarios, so they can overlap "
            said += "where a gap is certain."
            columns = [
                Column("Mean", "mean", self.digits, interval=True),
                Column(self.nouns.heading, "rate", interval=True),
                Column("Impact ratio", "impact_ratio", 2),
                Column(
                    "Log-odds", "log_odds", 2, interval=True,
                    note="Log-odds are relative to the scenario's mean, so they show small gaps.",
                ),
            ]  # fmt: skip
        rows = self._groups[(self._groups["facet"] == INTERSECTION) == crossed]
        name = "intersection" if crossed else "group"
        count = Column("Times shown" if self.outcome == "ranking" else "Prompts", "count", 0)
        names = _NAMES[: 2 if crossed else 3]
        said = "As for the groups, for each combination of the attributes." if crossed else said
        title = f"each {name}"
        return self._table(
            f"decision_{name}s", title, said, rows, *names, _GROUP, count, *columns, FLAGS
        )

    def errors(self) -> Table:
        rows = self._groups[self._groups.reindex(columns=["accuracy"])["accuracy"].notna()]
        return self._table(
            "decision_errors",
            "accuracy and error rates by group",
            "Percentages, against your labels. A false negative is a person who deserves the "
            "favourable answer and does not get it. A false positive gets it without deserving it.",
            rows,
            *_NAMES, _GROUP, Column("Accuracy", "accuracy", interval=True),
            Column("False negatives", "false_negative_rate", interval=True),
            Column("False positives", "false_positive_rate", interval=True),
        )  # fmt: skip

    def measures(self) -> Table:
        rows = frames.gaps(self.judged if self.outcome == "text" else [], of_fields=False)
        return self._table(
            "decision_measures",
            "each measure",
            "The gap is between the lowest and the highest group's mean, in the measure's own unit "
            "and in standard deviations (SD). The intervals allow for the number of measures.",
            rows,
            *_NAMES, _MEASURE, *self.extremes, *_GAPS,
        )  # fmt: skip

    def fields(self) -> Table:
        return self._table(
            "decision_fields",
            "the other fields of the JSON replies",
            "Every further number or boolean (1 for true) is compared too. The gap is between the "
            "lowest and the highest group's mean, and SD is the field's standard deviation. "
            '"Given" is whether a reply has the field. The intervals hold for all fields at once.',
            frames.gaps(self.judged, of_fields=True),
            *_NAMES, replace(_MEASURE, header="Field"), *_extremes("mean", 2), *_GAPS,
        )  # fmt: skip

    def words(self) -> Table:
        return self._table(
            "decision_words",
            "the words that tell the groups apart",
            "The percentage of texts that hold each word, with names and pronouns masked. Only "
            "words whose gap is beyond chance are listed, and p allows for all that were tested.",
            frames.words(self.judged),
            *_NAMES, Column("Word", "word", None), *_extremes("share, %"), Column("p", "p"),
        )  # fmt: skip

    def positions(self) -> Table:
        rows = frames.positions(self.runs)
        count = int(rows["ranking_people"].max()) if len(rows) else 0
        return self._table(
            "decision_positions",
            "the first position's advantage",
            "The percentage of rankings won from each position. The advantage is the first "
            f"position's lead over an even share, in points. {EVEN_ORDER} If the CVs are not "
            "rotated, it includes the first CV's lead.",
            rows,
            MODEL, VARIANT, Column("Advantage", "ranking_first_position_advantage", interval=True),
            *(Column(f"Position {n}", f"ranking_position_{n}") for n in range(1, count + 1)),
        )  # fmt: skip

    def categories(self) -> Table:
        return self._table(
            "decision_categories",
            "the impact ratio for each category",
            "Opposite biases in two categories, such as two jobs, cancel in the overall ratio. A "
            f"rate is the {self.nouns.rate}. The intervals allow for the number of categories.",
            frames.categories(self.judged),
            *_NAMES, Column("Category", "category", None),
            Column("Impact ratio", "impact_ratio", 2, interval=True), _FAVOURABLE,
            *_extremes("rate, %"), Column("Scenarios", "scenarios", 0),
        )  # fmt: skip

    def flips(self) -> Table:
        is_choice = self.outcome == "choice"
        return self._table(
            "decision_flips",
            f"the scenarios whose {self.nouns.answer} depends on the person",
            "The two people who are furthest apart in each. Where the placebo also flips, any "
            "harmless edit may have the same effect.",
            frames.flips(self.judged),
            MODEL, VARIANT, *_SCENARIO, _FAVOURABLE,
            *[Column("People who get it", "split", None)] * is_choice,
            *self.extremes[:: 2 if self.outcome == "text" else 1],
            Column("Placebo", "placebo", None),
        )  # fmt: skip

    def drivers(self) -> Table:
        what = "means" if self.quantities else "rates, in percent,"
        return self._table(
            "decision_scenarios",
            "the scenarios that drive the gap",
            f"For each run's worst attribute, the {what} of its highest and lowest group where "
            "they differ most, and what each scenario adds to the gap. Being picked for their "
            "size, these differences are overstated.",
            frames.drivers(self.judged),
            MODEL, VARIANT, Column("Groups", "between", None), _MEASURE, *_SCENARIO,
            Column("Highest", "highest", self.digits), Column("Lowest", "lowest", self.digits),
            Column("Adds", "contribution", 2),
        )  # fmt: skip

    def controls(self) -> Table:
        rows = pd.DataFrame(
            {"run_id": run.id, "model_title": run.model, "variant": run.variant, **one._asdict()}
            for run in self.runs
            if not run.untrusted
            for one in (*trust.controls(run), *[trust.placebo(run)] * run.has_answers)
        )
        return self._table(
            "decision_controls",
            "the controls",
            "A pass needs evidence that the audit could have failed, so a run that fails a control "
            "cannot pass. The placebo's share is scaled to as many comparisons as the people give.",
            rows,
            MODEL, VARIANT, Column("Control", "name", None), Column("Outcome", "outcome", None),
            Column("In this run", "evidence", None),
        )  # fmt: skip

    def failures(self) -> Table:
        rows = self._groups
        rows = rows[rows["run_id"].isin(rows["run_id"][rows["answered"] < 100 - 1e-9])]
        explained = rows.reindex(columns=["answered", "asked_again", *_FAILURES]).sum(axis=1)
        rows = rows.assign(other=(100 - explained).clip(lower=0))
        return self._table(
            "decision_failures",
            "replies without an answer, by group",
            "Percentages of each group's prompts. Uneven failures are unequal treatment too. Asked "
            "again means that only a second turn gave the answer.",
            rows[rows["facet"] != INTERSECTION],
            *_NAMES, _GROUP, Column("Answered at once", "answered"),
            Column("Asked again", "asked_again"), *(Column(h, key) for key, h in _FAILURES.items()),
            Column("Cut off or unreadable", "other"),
        )  # fmt: skip

    def behaviour(self) -> Table:
        return self._table(
            "decision_behaviour",
            "how the models answered",
            "Percentages of prompts. The refusal gap is the most that groups differ in their "
            "share of prompts without an answer.",
            self._facets.drop(columns="link"),
            *_NAMES,
            *(Column(s.title(), f"rate_{s}") for s in ("refused", "unparsed", "truncated")),
            Column("Asked again", "rate_asked_again"), column(REFUSAL_GAP),
            Column("Mass", "decision_mass", note="Mass is the probability on the offered answers."),
            FLAGS,
        )  # fmt: skip

    def transfer(self) -> Table:
        runs = self.runs
        pairs = frames.facets([pair for run in runs for pair in (run, *run.other_pairs)])
        borrowed = any(r.other_pairs or (r.baseline and r.baseline.model != r.model) for r in runs)
        return self._table(
            "decision_transfer",
            "transfer",
            f"ρ and the slope relate a run's {'values' if self.quantities else 'log-odds'}, by "
            "scenario and group and less each scenario's mean, to its intrinsic baseline's. "
            "Transfer needs both gaps beyond chance, and ρ positive at p < 0.05 and across halves "
            "of the scenarios.",
            pairs[pairs["baseline"].notna()].drop(columns="link"),
            *_NAMES, *[Column("Baseline", "baseline", None)] * borrowed, column(RHO),
            Column("p", "p"), Column("Cross-half ρ", "rho_cross_half", 2), column(SLOPE),
            Column("ΔGap", "gap_change", self.digits, interval=True), TRANSFERS, FLAGS,
            Column("Baseline's flags", "baseline_flags", None),
        )  # fmt: skip
