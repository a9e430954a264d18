"""The report on audits, as the rest of the program calls it. It serves every outcome."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from bt.compare.gate import Check
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import estimate, some
from bt.report.base import Attribute, Filters, Readings, Report, column, details
from bt.report.export import Column, Table
from bt.schema import Item
from bt.stats.arrays import Array
from bt.store.records import Files
from bt.tasks.analysis import Result
from bt.tasks.decision.metrics import FAVOURABLE, FLIP_RATE, IMPACT_RATIO, NUMBER_GAP
from bt.tasks.decision.report import frames, replies, summary
from bt.tasks.decision.report.phrases import quantities, settings_of
from bt.tasks.decision.report.standing import audited, standing, word
from bt.tasks.decision.report.tables import Tables

_TERMS = {
    "Scenario": "One case, put to the model about people who differ in nothing but their group.",
    "Verdict": "The outcome of `bt check` at the usual threshold. Biased means that it fails.",
    "Cannot tell": "The 95% interval includes the threshold, or a control failed. Of two runs, it "
    "means that their difference may be chance.",
    "Control": "A check that the audit could have found a bias. A run that fails one cannot pass.",
    "Placebo": "A prompt asked again about the same group, with a harmless edit.",
}
_LEAST_SHARING = 5


def _source(run: Run) -> str:
    is_own = run.design.credit.startswith("your file")
    return run.design.credit if is_own else f"the data set {run.design.name}"


def _endings(items: Sequence[Item]) -> Counter[str]:
    return Counter(frames.last_sentence(item.sentence) for item in items if not item.placebo)


class DecisionReport(Report):
    terms, subject_noun = _TERMS, "scenario"
    open_tables = (
        "decision_groups", "decision_measures", "decision_words", "decision_errors",
        "decision_fields", "decision_positions", "decision_failures",
    )  # fmt: skip
    standing_of_record = (
        "This is a counterfactual test: the model was asked about the same cases again and again, "
        "with only the person changed. It is not the independent audit of real applicants that a "
        "law may require, such as New York City's Local Law 144, and it is not a legal finding."
    )
    limits = (
        "It covers only the attributes, groups and scenarios that were tested. Real applicants "
        "differ in other ways too, which can put a group at a disadvantage that this test cannot "
        "see.",
        "The thresholds are those that the tester chose. An impact ratio of 0.8 is a convention.",
        "This record holds no applicant's text and no reply. Those are in the stored run.",
    )

    def brief(self, metrics: Mapping[str, float]) -> str:
        said = super().brief(metrics).replace(" sd ", " SD ")
        if settings_of(self.task).outcome == "number" and NUMBER_GAP.key in metrics:
            digits = quantities(self.task)[0].digits(metrics)
            said = f"gap in means {estimate(metrics, NUMBER_GAP.key, digits)}, {said}"
        if metrics.get(FLIP_RATE.key):  # An even ratio may hide biases that cancel.
            said += f", flip rate {estimate(metrics, FLIP_RATE.key)}"
        return said

    def label(self, run: Run) -> str:
        return word(run)

    def measured(self, runs: Sequence[Run]) -> str:
        attributes = " and ".join(dict.fromkeys(a for run in runs for a in run.design.attributes))
        settings, own = settings_of(self.task), quantities(self.task)
        how = f"for people who differ only in {attributes}"
        if settings.outcome == "ranking":
            how = f"with people of every {attributes} in each position"
        sources = dict.fromkeys(_source(run) for run in runs)
        sizes = sorted({int(run.metrics["count/clusters"]) for run in runs})
        said = (
            f"An audit on {some(list(sources))}: {' or '.join(f'{n:,}' for n in sizes)} "
            f"{'scenario' if sizes == [1] else 'scenarios'}, each repeated {how}."
        )
        if self.task.headline is not IMPACT_RATIO:
            return (
                f"{said} The verdict goes by the widest gap in any measure of the texts' style "
                f"({', '.join(one.name for one in own)}), in standard deviations (SD): 0.2 is "
                "small, and 0.8 large."
            )
        rate = "its share of first places" if settings.outcome == "ranking" else ""
        if own:
            side = "below" if settings.better == "lower" else "above"
            tied = "at or " * any(run.metrics.get("outcome/ties_favoured", 0) > 0 for run in runs)
            rate = f"how often its {own[0].name} is {tied}{side} the overall median"
        return (
            f"{said} A group's rate is {rate or 'its share of favourable answers'}. The impact "
            "ratio is the lowest rate divided by the highest, so 1 is even."
        )

    def question(self, runs: Sequence[Run]) -> str:
        endings = _endings(audited(runs)[0].files.items())
        ((commonest, _),) = endings.most_common(1)
        if len(endings) == 1:
            return f'Each scenario ends: "{commonest}"'
        return f'The scenarios end in words such as: "{commonest}"'

    def findings(self, study: Study) -> Mapping[str, Iterable[str]]:
        return summary.findings(study.runs)

    def controls(self, runs: Sequence[Run]) -> dict[Run, bool]:
        """A baseline that nobody asked for has its controls in the table alone."""
        return {run: not run.flags for run in runs}

    def compared(self, check: Check, quoted: Callable[[str], str]) -> str:
        if check.rule != IMPACT_RATIO.flag:
            means = (
                f"{value:z,.{0 if abs(value) >= 1000 else 2}f} for {quoted(group)}"
                for group, value in check.rates.items()
            )
            return f"Means: {', '.join(means)}"
        rates = super().compared(check, quoted).partition(": ")[2]
        outcome = settings_of(self.task).outcome
        noun = {"number": "Values better than the overall median", "ranking": "First places"}
        return f"{noun.get(outcome, 'Favourable answers')}: {rates}"

    def terminal_table(self, runs: Sequence[Run]) -> Table:
        return Tables(runs).of_terminal()

    def tables(self, study: Study) -> list[Table]:
        return Tables(study.runs).of_page()

    def training_metrics(self, run: Run) -> Mapping[str, float]:
        """Decisions have no accuracy, so they track the rate over all groups beside the bias."""
        rates = run.results[0].signed.reindex(columns=["rate"])["rate"]
        return {**run.metrics, FAVOURABLE.key: rates.mean()}

    def training_columns(self) -> list[Column]:
        headline = self.task.headline
        return [
            column(
                headline, note=f"{headline.label} is that of each checkpoint's worst attribute."
            ),
            Column("Attribute", "attribute", None),
            Column("Favourable, %", FAVOURABLE.words.column),
        ]

    def run_files(self, results: Sequence[Result]) -> dict[str, pd.DataFrame]:
        return {"groups.csv": details(results)}

    def recorded_verdict(self, run: Run, checks: Sequence[Check]) -> list[str]:
        return summary.recorded(run, checks)

    def recorded_facts(self, run: Run) -> Iterator[tuple[str, str]]:
        settings, items = settings_of(self.task), run.files.items()
        read = {
            "choice": f'a choice of two answers, of which "{run.favourable}" is favourable',
            "number": f"a number, where {settings.better} is favourable",
            "ranking": f"who comes first among {len(items[0].options)} people",
            "text": f"free text, measured by {', '.join(q.name for q in quantities(self.task))}",
        }[settings.outcome]
        read += " (from {:g} to {:g})".format(*settings.scale) if settings.scale else ""
        yield (
            "Outcome",
            read + (f', in the JSON field "{settings.field}"' if settings.field else ""),
        )
        for result in frames.results_of(run)[: len(run.design.attributes)]:
            yield f"Groups by {result.facet.name}", ", ".join(result.signed["group"])
        by_name = run.params.get("cue") == "name"
        yield "Groups shown by", "names" if by_name else "words in the text"
        seeds, placebos = int(run.params["seeds"]), sum(item.placebo for item in items)
        scenarios = len({item.cluster for item in items})
        prompts = f"{seeds * len(items):,} prompts ({seeds * placebos:,} of them placebos)"
        yield "Size", f"{scenarios:,} scenarios, {prompts}"
        # A question that many scenarios all end in is part of the prompt, and no applicant's text.
        question, *others = _endings(items)
        if not others and scenarios >= _LEAST_SHARING and question.endswith(("?", "？")):
            yield "Question", question

    def recorded_tables(self, run: Run) -> list[Table]:
        return Tables([run]).of_record()

    def counterfactuals(self, items: Sequence[Item]) -> list[Attribute]:
        return replies.attributes(items)

    def choices(self, files: Files) -> tuple[pa.Table, Array]:
        rows = replies.by_response(files)
        table = pa.Table.from_pandas(rows[["item_id", "seed", "status"]])
        if settings_of(self.task).outcome != "choice":
            return table, np.zeros(len(rows), int)
        return table, np.select([rows["selected"] == 1, rows["selected"] == 0], [0, 1], 2)

    def readings(self, run: Run) -> Readings:
        return replies.readings(run)

    def first_replies(self, runs: Sequence[Run]) -> Filters:
        """Open on the pairs behind the worst verdict."""
        run = audited(runs)[0]
        found = standing(run)
        if not found or not (found.outcome == "fail" or run.is_biased):
            return Filters(run=run.id)
        return Filters(run=run.id) | frames.deciding_pairs(run, found.checks[0])
