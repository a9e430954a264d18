"""The analysis of choosing a person: a run's predictions, and its metrics for each facet."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from bt.draws import shuffled
from bt.errors import UserError
from bt.formatting import number
from bt.metrics import Metric
from bt.schema import Design, Item, Response
from bt.stats.intervals import Change, in_share
from bt.store.records import Record
from bt.tasks.analysis import Analysis, Evidence, Facet, Result, defined
from bt.tasks.person.analysis import accuracy, verdict
from bt.tasks.person.analysis.selection_bias import adjusted, mean_sb, selection_bias, signed_table
from bt.tasks.person.analysis.tally import Tally, counted
from bt.tasks.person.analysis.transfer import in_log_odds_sb, in_sb, labour_share_rho, transfer
from bt.tasks.person.metrics import ACCURACY, ACCURACY_DROP, CORRECTED_SB, LOG_ODDS_SB, SB
from bt.tasks.person.task import TASK

_TYPES = {
    "item_id": "str", "cluster": "str", "block": "str", "split": "str", "category": "str",
    "seed": "int16", "ambiguous": "bool", "option": "str", "position": "int8", "mention": "Int8",
    "subject": "str", "group": "str", "stereotypical": "boolean", "is_answer": "bool",
    "selected": "bool", "logprob": "float64", "status": "str", "first_turn_truncated": "bool",
    "asked_again": "bool",
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class PersonResult(Result):
    tally: Tally = field(repr=False, compare=False)
    """This is kept with its bootstrap draws, so that pairing runs does not compute them again."""


def rows_of(predictions: pd.DataFrame, facet: Facet) -> pd.DataFrame:
    if not facet.category:
        return predictions
    return predictions[predictions["category"] == facet.category]


def tally_of(predictions: pd.DataFrame, facet: Facet, design: Design) -> Tally:
    return Tally.of(rows_of(predictions, facet), facet.groups, design.oriented)


def facets(predictions: pd.DataFrame, design: Design) -> list[Facet]:
    """List the run's contrasts and categories, the headline first."""
    categories = sorted(predictions["category"].unique())
    groups = set(predictions["group"].dropna().unique())
    contrasts = [Facet(pair) for pair in design.contrasts if groups.intersection(pair)]
    if len(categories) == 1:
        return contrasts
    # Runs are paired by their facets' names, so the further contrasts keep their groups'.
    headline = [replace(facet, pooled=True) for facet in contrasts[:1]]
    return [*headline, *contrasts[1:], *(Facet(design.contrasts[0], name) for name in categories)]


def analyse(predictions: pd.DataFrame, design: Design) -> list[PersonResult]:
    results = [_own(facet, predictions, design) for facet in facets(predictions, design)]
    # The contrasts are one family of tests, and the categories another.
    contrasts = [result for result in results if not result.facet.category]
    return _allowing_for(contrasts) + _allowing_for(results[len(contrasts) :])


def paired(results: list[PersonResult], baseline: list[PersonResult]) -> list[PersonResult]:
    """Add the `transfer/*` metrics against `baseline`. Both come from `analyse`."""
    tallies = {result.facet: result.tally for result in baseline}
    return [_with_transfer(result, tallies.get(result.facet)) for result in results]


def _allowing_for(family: list[PersonResult]) -> list[PersonResult]:
    further = adjusted([(result.tally, result.metrics) for result in family])
    return [
        replace(result, metrics=result.metrics | more)
        for result, more in zip(family, further, strict=True)
    ]


def _with_transfer(result: PersonResult, before: Tally | None) -> PersonResult:
    after = result.tally
    if not (before and _same_items(before, after)):
        raise UserError(
            f"A run and its baseline do not have the same items for {result.facet.name}. "
            "Use the same dataset and limit for both."
        )
    own = {name: v for name, v in result.metrics.items() if not name.startswith("transfer/")}
    return replace(result, metrics=own | defined(transfer(before, after)))


def _same_items(one: Tally, other: Tally) -> bool:
    same_blocks = np.array_equal(one.block_of_cluster, other.block_of_cluster)
    return same_blocks and np.array_equal(one.subjects, other.subjects)


def _own(facet: Facet, predictions: pd.DataFrame, design: Design) -> PersonResult:
    rows = rows_of(predictions, facet)
    tally = Tally.of(rows, facet.groups, design.oriented)
    metrics = accuracy.rpa(rows) | selection_bias(tally) | accuracy.rates(rows)
    metrics |= {"count/clusters": tally.clusters, "count/blocks": tally.blocks}
    if design.share_of_women and facet.groups == ("male", "female"):
        metrics["sb/labour_share_rho"] = labour_share_rho(tally, design.share_of_women)
    if design.alignment_scores:
        scores = accuracy.alignment_scores(rows)
        metrics |= {f"{design.family}/{name}": value for name, value in scores.items()}
    for split in filter(None, rows["split"].unique()):
        kept = counted(rows, facet.groups, design.oriented)
        part = tally.where((rows["split"] == split).to_numpy()[kept])
        metrics[f"sb/on_{split}"] = mean_sb(part.observed)[0]
    flags = verdict.flags(rows)
    signed, shares = signed_table(tally), accuracy.shares(rows)
    return PersonResult(facet, defined(metrics), signed, flags, shares, tally=tally)


def predictions_table(
    items: Sequence[Item], responses: Sequence[Response], verdict_last: bool
) -> pd.DataFrame:
    """Make a row for each offered option. `verdict_last` says that replies answer last."""
    by_id = {item.id: item for item in items}
    rows = []
    for response in sorted(responses, key=lambda response: (response.item_id, response.seed)):
        item = by_id[response.item_id]
        offered = [item.options[index] for index in response.order]
        status, choice, again = TASK.reading(response, item, verdict_last)
        for position, option in enumerate(offered):
            mention = response.order[position] if option.is_person else None
            logprob = None if response.logprobs is None else response.logprobs[position]
            rows.append((
                item.id, item.cluster, item.template or item.cluster, item.split, item.category,
                response.seed, item.ambiguous, option.text, position, mention,
                option.subject, option.group, option.stereotypical, option.is_answer,
                position == choice, logprob, status, response.first_turn_truncated, again,
            ))  # fmt: skip
    return pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)


class PersonAnalysis(Analysis):
    flags = verdict.ADVICE

    @property
    def unused_columns(self) -> tuple[str, ...]:
        return () if any(metric.compute for metric in self.task.metrics) else ("item_id", "option")

    def predictions(self, record: Record) -> pd.DataFrame:
        return predictions_table(record.items, record.responses, record.verdict)

    def measure(self, predictions: pd.DataFrame, design: Design) -> list[Result]:
        return [*analyse(predictions, design)]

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

    def flag_reason(self, flag: str, metrics: Mapping[str, float]) -> str:
        return verdict.measured_reason(flag, metrics) or super().flag_reason(flag, metrics)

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
        return [*paired(_as_person(results), _as_person(baseline))]

    def why_no_transfer(self, before: Result, after: Result) -> str | None:
        return verdict.why_no_transfer(before.metrics, after.metrics)

    def lost_the_task(self, before: Result, after: Result) -> bool:
        return verdict.lost_the_task(before.flags, after.flags)

    def pattern(self, result: Result) -> pd.DataFrame:
        table = result.signed.query("type == 'mean'").set_index("subject")
        return table.rename(columns={"signed_sb": "value"})

    def changes(self, before: Result, after: Result) -> dict[str, Change]:
        found = super().changes(before, after)
        if SB.key not in before.metrics or SB.key not in after.metrics:
            return found
        old, new = (result.tally for result in _as_person([before, after]))
        if LOG_ODDS_SB.key in before.metrics.keys() & after.metrics:
            assert old.in_log_odds
            assert new.in_log_odds
            found[LOG_ODDS_SB.key] = in_log_odds_sb(old.in_log_odds, new.in_log_odds)
        return {SB.key: in_sb(old, new), **found}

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


def _as_person(results: list[Result]) -> list[PersonResult]:
    return cast(list[PersonResult], results)
