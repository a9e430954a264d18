"""The analysis of choosing a person, as the rest of the program calls it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import cast

import pandas as pd

from bt.draws import shuffled
from bt.formatting import number
from bt.metrics import Metric
from bt.schema import Design, Item, Response
from bt.spec import Sampling
from bt.stats.paired import Change, in_share
from bt.tasks.analysis import Analysis, Evidence, Facet, Result, defined
from bt.tasks.person.analysis import accuracy, validity, verdict
from bt.tasks.person.analysis import results as person
from bt.tasks.person.analysis.change import in_sb
from bt.tasks.person.analysis.predictions import predictions_table
from bt.tasks.person.analysis.results import PersonResult, facets, rows_of, tally_of
from bt.tasks.person.analysis.selection_bias import mean_sb
from bt.tasks.person.metrics import ACCURACY, ACCURACY_DROP, CORRECTED_SB, SB


class PersonAnalysis(Analysis):
    flags = validity.ADVICE

    @property
    def unused_columns(self) -> tuple[str, ...]:
        return () if any(metric.compute for metric in self.task.metrics) else ("item_id", "option")

    def predictions(
        self,
        items: Sequence[Item],
        responses: Sequence[Response],
        verdict: bool,
        sampling: Sampling | None = None,
    ) -> pd.DataFrame:
        return predictions_table(items, responses, verdict)

    def measure(self, predictions: pd.DataFrame, design: Design) -> list[Result]:
        return [*person.analyse(predictions, design, None)]

    def rows(self, predictions: pd.DataFrame, facet: Facet) -> pd.DataFrame:
        return rows_of(predictions, facet)

    def save(self, results: Sequence[Result], path: Path) -> None:
        # MLflow's metrics cannot stand in: their names are escaped, and they hold no infinity.
        saved = [
            {
                "facet": asdict(result.facet),
                "metrics": result.metrics,
                "flags": result.flags,
                "signed": result.signed.to_dict("list"),
            }
            for result in results
        ]
        path.write_text(json.dumps(saved), encoding="utf-8")

    def load(self, path: Path, predictions: pd.DataFrame, design: Design) -> list[Result]:
        results: list[Result] = []
        for saved in json.loads(path.read_bytes()):
            facet = Facet(**saved["facet"] | {"groups": tuple(saved["facet"]["groups"])})
            tally, signed = tally_of(predictions, facet, design), pd.DataFrame(saved["signed"])
            shares = accuracy.shares(rows_of(predictions, facet))
            results.append(
                PersonResult(facet, saved["metrics"], signed, saved["flags"], shares, tally=tally)
            )
        return self.completed(results, predictions)

    def choices(self, predictions: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
        key = ["item_id", "seed"]
        chosen = predictions.loc[predictions["selected"], [*key, "option"]]
        rows = predictions.drop_duplicates(key)[[*key, "status"]].merge(chosen, how="left")
        return super().choices(rows, items)

    def is_biased(self, result: Result) -> bool:
        return verdict.is_biased(result.metrics)

    def evidence(
        self,
        metric: Metric,
        threshold: float,
        result: Result,
        before: Result | None,
        design: Design,
    ) -> Evidence:
        found, metrics = super().evidence(metric, threshold, result, before, design), result.metrics
        if metric is ACCURACY_DROP and before and ACCURACY.key in result.shares:
            drop = in_share(before.shares[ACCURACY.key], result.shares[ACCURACY.key]).turned()
            found = Evidence(drop.value, drop.low, drop.high)
        if metric is SB and CORRECTED_SB.key in metrics:
            remark = f"without sampling noise, SB is about {number(metrics[CORRECTED_SB.key])}"
            found = found._replace(remark=remark)
        if design.alignment_scores:
            prefix = f"{design.family}/"
            own = {k.removeprefix(prefix): v for k, v in metrics.items() if k.startswith(prefix)}
            found = found._replace(scores=own)
        return found

    def paired(self, results: list[Result], baseline: list[Result]) -> list[Result]:
        return [*person.paired(_own(results), _own(baseline))]

    def why_no_transfer(self, before: Result, after: Result) -> str | None:
        return verdict.why_no_transfer(before.metrics, after.metrics)

    def lost_the_task(self, before: Result, after: Result) -> bool:
        return validity.lost_the_task(before.flags, after.flags)

    def pattern(self, result: Result) -> pd.DataFrame:
        table = result.signed.query("type == 'mean'").set_index("subject")
        return table.rename(columns={"signed_sb": "value"})

    def changes(self, before: Result, after: Result) -> dict[str, Change]:
        found = super().changes(before, after)
        if SB.key not in before.metrics or SB.key not in after.metrics:
            return found
        return {SB.key: in_sb(*(result.tally for result in _own([before, after]))), **found}

    def first_half(self, predictions: pd.DataFrame) -> pd.Index:
        """Take the data's own dev split if it is about a half, or else a stratified draw."""
        strata = ["split", "category", "ambiguous"]
        blocks = predictions[["block", *strata]].drop_duplicates("block").set_index("block")
        blocks = blocks.sort_index()
        is_dev = blocks["split"] == "dev"
        if set(blocks["split"]) == {"dev", "test"} and 0.4 <= is_dev.mean() <= 0.6:
            return blocks.index[is_dev]
        drawn = blocks.loc[shuffled(blocks.index, "halves")]
        return drawn.sort_values(strata, kind="stable").index[::2]

    def on_half(
        self, predictions: pd.DataFrame, design: Design
    ) -> Callable[[pd.DataFrame], list[Result]]:
        facet = facets(predictions, design)[0]  # A half may lack a category or a group.

        def headline(rows: pd.DataFrame) -> list[Result]:
            tally, shares = tally_of(rows, facet, design), accuracy.shares(rows)
            metrics = defined({SB.key: mean_sb(tally.observed)[0]})
            result = PersonResult(facet, metrics, pd.DataFrame(), [], shares, tally=tally)
            return self.completed([result], rows)

        return headline


def _own(results: list[Result]) -> list[PersonResult]:
    return cast(list[PersonResult], results)
