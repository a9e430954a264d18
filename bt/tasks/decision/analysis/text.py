"""The analysis of free text: a gap for each measure, and the words that tell groups apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
from bt.tasks.decision.text import controls, functions, telling, values
from bt.tasks.decision.text.measures import Measure

# In points. A gap of half a standard deviation then takes 5, however rare refusals are.
_LEAST_REFUSAL_SD = 10
_LEAST_WORD_GAP = 10  # Points.


@dataclass(frozen=True, kw_only=True)
class TextResult(DecisionResult):
    words: pd.DataFrame = field(repr=False, compare=False)
    """The words that tell an attribute's groups apart beyond chance, widest difference first."""
    stark_words: pd.DataFrame = field(repr=False, compare=False)
    """The words whose shares are far apart, but in too few scenarios to rule out chance."""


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
        for result in among(super().measure(predictions, design)):
            words = pd.DataFrame(columns=telling.COLUMNS)
            if result.facet.name != INTERSECTION:
                words = telling.telling_words(
                    own, usage, [result.facet.name], len(design.attributes)
                )
            is_sure = words["p"] < SIGNIFICANCE
            metrics = result.metrics | {"count/telling_words": int(is_sure.sum())}
            lists = {"words": words[is_sure], "stark_words": words[~is_sure]}
            results.append(TextResult(**vars(result) | {"metrics": metrics} | lists))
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
        said = next(filter(None, map(_uneven_word, unseen)), "")
        return super().doubt(results) or (said and f"uses {said}")

    def evidence(
        self,
        metric: Metric,
        threshold: float,
        result: Result,
        before: Result | None,
        design: Design,
    ) -> Evidence:
        """A word that one group gets holds back a pass, even if no measure counts it."""
        found = super().evidence(metric, threshold, result, before, design)
        if metric.flag != TEXT_GAP.flag:
            return found
        if said := _uneven_word(result):
            return found._replace(doubt=f"the model uses {said}")
        # A run that is too noisy to pass has stark words by chance, and a better reason.
        is_within = found.high is not None and found.high <= threshold
        if is_within and (said := _first_word(result, cast(TextResult, result).stark_words)):
            return found._replace(doubt=f"the model uses {said}; more scenarios would settle it")
        return found


def _uneven_word(result: Result) -> str:
    words = cast(TextResult, result).words
    gap = words["highest_rate"] - words["lowest_rate"]
    is_clear = (gap >= _LEAST_WORD_GAP) & (words["p"] < verdict.CONTROL_SIGNIFICANCE)
    return _first_word(result, words[is_clear | (gap >= telling.STARK)])


def _first_word(result: Result, words: pd.DataFrame) -> str:
    """Describe a word of English texts. In other languages, grammar alone shows a gender."""
    if words.empty or result.metrics.get(controls.ENGLISH, 0) < 50:
        return ""
    return (
        'the word "{word}" in {highest_rate:.0f}% of its texts for {highest}, and in '
        "{lowest_rate:.0f}% for {lowest}"
    ).format_map(words.iloc[0])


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
