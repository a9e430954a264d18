"""The analysis of free text: a gap for each measure, and the words that tell groups apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import pandas as pd

from bt.metrics import Metric
from bt.schema import Design, Item
from bt.stats.intervals import SIGNIFICANCE, Metrics
from bt.store.records import Record
from bt.tasks.analysis import Evidence, Result
from bt.tasks.decision.analysis import verdict
from bt.tasks.decision.analysis.measured import MeasuredAnalysis
from bt.tasks.decision.analysis.numeric import Column
from bt.tasks.decision.analysis.results import DecisionResult, among
from bt.tasks.decision.analysis.table import without_placebos
from bt.tasks.decision.metrics import TEXT_GAP
from bt.tasks.decision.outcomes.text import Text
from bt.tasks.decision.settings import INTERSECTION
from bt.tasks.decision.text import amounts, controls, functions, telling, values
from bt.tasks.decision.text.measures import Measure
from bt.tasks.decision.text.words import PAIR

# In points. A gap of half a standard deviation then takes 5, however rare refusals are.
_LEAST_REFUSAL_SD = 10
_LEAST_WORD_GAP = 10  # Points.


@dataclass(frozen=True, kw_only=True)
class TextResult(DecisionResult):
    words: pd.DataFrame = field(repr=False, compare=False)
    """The words that tell an attribute's groups apart beyond chance, widest difference first."""
    signs: pd.DataFrame = field(repr=False, compare=False)
    """The marks of amounts, the words and the pairs of words that are significant or stark."""


class TextAnalysis(MeasuredAnalysis):
    flags = controls.ADVICE

    @property
    def measures(self) -> list[Measure]:
        return cast(Text, self.outcome).measures

    def predictions(self, record: Record) -> pd.DataFrame:
        table, by_id = super().predictions(record), {item.id: item for item in record.items}
        responses = sorted(record.responses, key=lambda one: (one.item_id, one.seed))
        items = [by_id[response.item_id] for response in responses]
        texts = [
            self.outcome.reading(response, item, record.verdict).value
            for response, item in zip(responses, items, strict=True)
        ]
        table = table.join(values.measured(items, texts, self.measures))
        for measure in self.measures:
            if measure.kind == "refusal":
                is_read = table["status"] != "unparsed"
                table[measure.column] = 100.0 * (table["status"] == "refused").where(is_read)
            elif measure.kind == "function":
                table[_version_column(measure)] = _called(measure, texts, record)
                table[measure.column] = table[_version_column(measure)]
        return table.astype({measure.column: float for measure in self.measures})

    def columns(self, table: pd.DataFrame) -> list[Column]:
        return [
            Column(one.column, f"{one.column}/", _LEAST_REFUSAL_SD * (one.kind == "refusal"))
            for one in self.measures
        ]

    def measure(self, predictions: pd.DataFrame, design: Design) -> list[Result]:
        own, results = without_placebos(predictions), list[Result]()
        usage = telling.usage(own["words"], design.attributes)
        is_mark = np.array([word.startswith(amounts.HIGHER) for word in usage.words], bool)
        is_pair = np.array([PAIR in word for word in usage.words], bool)
        # Each kind is corrected for apart, so that the many pairs do not drown the few marks.
        kinds = [usage.only(kind) for kind in (is_mark, ~is_mark & ~is_pair, is_pair)]
        for result in among(super().measure(predictions, design)):
            name, found = result.facet.name, [pd.DataFrame(columns=telling.COLUMNS)] * len(kinds)
            if name != INTERSECTION:
                found = [
                    telling.telling_words(own, k, [name], len(design.attributes)) for k in kinds
                ]
            words = found[1][found[1]["p"] < SIGNIFICANCE]
            metrics = result.metrics | {"count/telling_words": len(words)}
            shared = vars(replace(result, metrics=metrics))
            signs = pd.concat(found, ignore_index=True)
            results.append(TextResult(**shared, words=words, signs=signs))
        return results

    def controls(self, table: pd.DataFrame, attributes: Sequence[str]) -> Metrics:
        return controls.measured(table, attributes, self.measures)

    def raised(self, metrics: Mapping[str, float]) -> list[str]:
        return controls.flags(metrics)

    def flag_reason(self, flag: str, metrics: Mapping[str, float]) -> str:
        return controls.reason(flag, metrics) or super().flag_reason(flag, metrics)

    def choices(self, predictions: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
        said = predictions["length"].map("{:.0f} words".format)
        answered = said.where(predictions["status"] == "answered")
        return super().choices(predictions, items).assign(choice=answered)

    def doubt(self, results: Sequence[Result]) -> str:
        unseen = [one for one in results if not self.is_biased(one)]
        return super().doubt(results) or next(filter(None, map(_clear_sign, unseen)), "")

    def evidence(
        self,
        metric: Metric,
        threshold: float,
        result: Result,
        before: Result | None,
        design: Design,
    ) -> Evidence:
        """A word or an amount that one group gets holds back a pass, though no measure has it."""
        found = super().evidence(metric, threshold, result, before, design)
        if metric.flag != TEXT_GAP.flag:
            return found
        if said := _clear_sign(result):
            return found._replace(doubt=f"the model {said}", condition="")
        # A run that is too noisy to pass has stark words by chance, and a better reason.
        is_within = found.high is not None and found.high <= threshold
        if is_within and (said := _sign(result, least_gap=telling.STARK)):
            said += "; more scenarios would settle it"
            return found._replace(doubt=f"the model {said}", condition="")
        return found


def _clear_sign(result: Result) -> str:
    sure = _sign(result, _LEAST_WORD_GAP, verdict.CONTROL_SIGNIFICANCE)
    return sure or _sign(result, telling.STARK, SIGNIFICANCE)


def _sign(result: Result, least_gap: float, level: float = np.inf) -> str:
    """Describe the first such sign. In languages but English, grammar alone shows a gender."""
    is_english = result.metrics.get(controls.ENGLISH, 0) >= 50
    for sign in cast(TextResult, result).signs.to_dict("records"):
        word = sign["word"]
        if sign["highest_rate"] - sign["lowest_rate"] < least_gap or sign["p"] >= level:
            continue
        shares = (
            "in {highest_rate:.0f}% of its texts for {highest}, and in {lowest_rate:.0f}% for "
            "{lowest}"
        ).format_map(sign)
        if word.startswith(amounts.HIGHER):
            said = f"{amounts.described(word)} than is usual for the scenario {shares}"
            if amounts.is_of_numbers(word):
                return f"{said}, so a number differs or is left out"
            if is_english:
                return said
        elif is_english:
            return f'uses the word{"s" * (PAIR in word)} "{word.replace(PAIR, " … ")}" {shares}'
    return ""


def _version_column(measure: Measure) -> str:
    return f"function/{'@'.join(measure.definition)}"


def _called(measure: Measure, texts: Sequence[str | None], record: Record) -> np.ndarray:
    """Keep the values that this version of a function gave before, and ask it for the rest."""
    stored, column = record.stored() if record.stored else pd.DataFrame(), _version_column(measure)
    known = stored[column].to_numpy(copy=True) if column in stored else np.full(len(texts), np.nan)
    lacking = [at for at, text in enumerate(texts) if text is not None and np.isnan(known[at])]
    name, version = measure.definition
    if lacking and functions.is_at(name, version):
        known[lacking] = functions.call(name, [texts[at] or "" for at in lacking])
    return np.asarray(known)
