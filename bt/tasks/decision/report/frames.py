"""The numbers of audits, as data frames. A row's `link` selects the replies behind it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bt.compare.frames import row as row_of
from bt.compare.gate import Check
from bt.compare.runs import Run
from bt.report.base import Filters
from bt.stats.extremes import Matched, group_column
from bt.stats.intervals import with_interval
from bt.store.records import PREDICTIONS
from bt.tasks.decision.analysis import fields, numeric
from bt.tasks.decision.analysis.results import ENOUGH_SCENARIOS, DecisionResult, among
from bt.tasks.decision.metrics import AMOUNT_GAP
from bt.tasks.decision.report.phrases import Quantity, further_fields, quantities, settings_of
from bt.tasks.decision.report.standing import FIELD_RULES, explained_word, meets, standing
from bt.tasks.decision.settings import INTERSECTION

_SCENARIOS_SHOWN, _WORDS_SHOWN = 5, 20
_WORDS_QUOTED, _CHARACTERS_QUOTED = 22, 200
_EVEN = {"lowest": "all", "highest": "all"}
_ENDS = ("", "_low", "_high")


def results_of(run: Run) -> list[DecisionResult]:
    """Put a run's results in the order of its attributes, whichever is the worst."""
    by_name = {r.facet.name: r for r in among(run.results)}
    return [by_name[name] for name in (*run.design.attributes, INTERSECTION) if name in by_name]


def widest(result: DecisionResult, candidates: Sequence[Quantity]) -> Quantity:
    """Pick the quantity that the gate reports: the one whose gap is surest."""
    column = numeric.widest_column(result.metrics, [one.column for one in candidates])
    return next(one for one in candidates if one.column == column)


def judged(run: Run, result: DecisionResult, rule: str) -> Quantity | None:
    """Pick the number, the measure or the JSON field that a check of this result is about."""
    own = further_fields(result.metrics) if rule in FIELD_RULES else quantities(run.task)
    if own and rule == AMOUNT_GAP.flag:
        return next(one for one in own if one.prefix == fields.widest_amount(result.metrics).prefix)
    return widest(result, own) if own else None


def facets(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run and attribute, with its lowest and highest group."""
    rows = []
    for run in runs:
        places = {result.facet.name: index for index, result in enumerate(run.results)}
        about = {"verdict": explained_word(run), "favourable_answer": run.favourable}
        for result in results_of(run):
            row = row_of(run, places[result.facet.name]) | about
            _, *ends = with_interval(result.metrics, run.task.headline.key)
            # Beside a failed control, a figure within the threshold would pass for good news.
            place = meets(run.task.headline, run.task.headline.example, *ends)
            row["meets_threshold"] = "" if place == "yes" and run.flags else place
            if own := quantities(run.task):
                quantity = widest(result, own)
                row |= _extremes(numeric.extreme_means(result.metrics, quantity.column))
                row |= {"measure": quantity.label} if quantity.prefix else {}
                row["link"] = pairs(run, result, quantity)
            else:
                rates = result.signed.set_index("group")["rate"]
                row |= _extremes({group: rates[group] for group in result.facet.groups})
                row["link"] = pairs(run, result)
            rows.append(row)
    return pd.DataFrame(rows)


def hidden_failures(runs: Sequence[Run]) -> Iterator[pd.DataFrame]:
    """Make rows like those of `facets` for the categories or the JSON field that fail a run."""
    for run in runs:
        found, said = standing(run), explained_word(run)
        if not found or not run.was_requested:
            continue
        check = found.checks[0]
        result = next((one for one in results_of(run) if one.facet.name == check.facet), None)
        if result and said.endswith("category"):
            own = result.categories[result.categories["impact_ratio_high"] < check.threshold]
            own = own.nsmallest(_SCENARIOS_SHOWN, "impact_ratio")
            own = own.rename(columns=lambda key: key.replace("impact_", "decision_impact_"))
            own = own.assign(facet=f"{check.facet}, in " + own["category"], unit="%")
            own["indicative"] = own["scenarios"] < ENOUGH_SCENARIOS
        elif result and said.endswith("field") and (field := judged(run, result, check.rule)):
            own = pd.DataFrame([_extremes(numeric.extreme_means(result.metrics, field.column))])
            own = own.assign(facet=f'{check.facet}, in "{field.name}"', unit=" (mean)")
        else:
            continue
        yield own.assign(run_id=run.id)


def pairs(run: Run, result: DecisionResult, quantity: Quantity | None = None) -> Filters:
    """Link to the pairs that differ most in an attribute. A ranking's prompts form no pairs."""
    if result.facet.name == INTERSECTION or settings_of(run.task).outcome == "ranking":
        return {}
    view = Filters(view=f"widest:{result.facet.name}")
    return view | Filters(value=quantity.name) if quantity else view


def deciding_pairs(run: Run, check: Check) -> Filters:
    """Link to the pairs that show what a check found."""
    single = [result for result in among(run.results) if result.facet.name != INTERSECTION]
    result = next((one for one in single if one.facet.name == check.facet), single[0])
    return pairs(run, result, judged(run, result, check.rule))


def _extremes(ends: Mapping[str, float]) -> dict[str, object]:
    """Name the lowest and the highest group, unless they are equal."""
    if not ends:
        return {"lowest": "", "highest": "", "lowest_rate": np.nan, "highest_rate": np.nan}
    (lowest, low), *_, (highest, high) = [*ends.items()] * 2
    names = {"lowest": lowest, "highest": highest} if low != high else _EVEN
    return names | {"lowest_rate": low, "highest_rate": high}


def groups(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run, attribute and group."""
    rows = []
    for run in runs:
        counts = _counts(run)
        for result in results_of(run):
            facet = result.facet.name
            for row in result.signed.to_dict("records"):
                means = {
                    one.key("mean"): result.metrics.get(one.key(f"mean/{row['group']}"))
                    for one in quantities(run.task)
                }
                link = Filters(attribute=facet, group=row["group"])
                size = {"count": counts[facet].get(row["group"], 0), "link": link}
                rows.append(_names(run, result) | row | means | size)
    return pd.DataFrame(rows)


def _counts(run: Run) -> dict[str, Mapping[Any, int]]:
    """Count the answers that were asked for about each group. Placebos are about none."""
    columns = {name: group_column(name) for name in run.design.attributes}
    table = run.files.columns(PREDICTIONS, ["placebo", *columns.values()]).to_pandas()
    sizes = table[~table["placebo"]].groupby(list(columns.values()), observed=True).size()
    people = sizes.index.to_frame().itertuples(index=False)
    crossed = {" ".join(filter(None, one)): size for one, size in zip(people, sizes, strict=True)}
    single = {
        name: sizes.groupby(own, observed=True).sum().to_dict() for name, own in columns.items()
    }
    return {**single, INTERSECTION: crossed}


def gaps(runs: Sequence[Run], of_fields: bool) -> pd.DataFrame:
    """Make a row for each run, attribute and measure of a text, or further field of the JSON."""
    rows = []
    for run in runs:
        for result in results_of(run):
            metrics = result.metrics
            for one in further_fields(metrics) if of_fields else quantities(run.task):
                keys = (gap + end for gap in ("gap", "gap_sd") for end in _ENDS)
                rows.append(
                    _names(run, result)
                    | {key: metrics.get(one.key(key), np.nan) for key in keys}
                    | _extremes(numeric.extreme_means(metrics, one.column))
                    | {"measure": one.label, "link": pairs(run, result, one)}
                )
    return pd.DataFrame(rows)


def words(runs: Sequence[Run]) -> pd.DataFrame:
    """List the words of a text that tell an attribute's groups apart, the widest gap first."""
    rows = []
    for run in runs:
        own: list[dict[Any, Any]] = [
            _names(run, result)
            | row
            | {"link": _between(result.facet.name, row, search=row["word"])}
            for result in results_of(run)
            for row in getattr(result, "words", pd.DataFrame())[:_WORDS_SHOWN].to_dict("records")
        ]
        rows += sorted(own, key=lambda row: row["lowest_rate"] - row["highest_rate"])
    return pd.DataFrame(rows)


def positions(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run of rankings."""
    return pd.DataFrame(row_of(run) for run in runs if "ranking/first_position" in run.metrics)


def categories(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run, attribute and category of scenarios."""
    return pd.DataFrame(
        _names(run, result)
        | row
        | {"indicative": row["scenarios"] < ENOUGH_SCENARIOS}
        | {"link": _between(result.facet.name, row, category=row["category"])}
        | (_EVEN if row["lowest_rate"] == row["highest_rate"] else {})
        for run in runs
        for result in results_of(run)
        for row in result.categories.to_dict("records")
    )


def flips(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run and scenario whose outcome depends on the person."""
    rows = []
    for run in runs:
        result = among(run.results)[0]
        texts = {item.id: item.sentence for item in run.files.items()} if len(result.flips) else {}
        rows += [
            _names(run, result)
            | row
            | {
                "text": _excerpt(run, texts[row["lowest_item"]]),
                "split": f"{row['favoured']} of {row['people']}",
                "placebo": "also flips" if row["placebo_flips"] else "",
                "link": _between(INTERSECTION, row, subject=row["scenario"]),
            }
            for row in result.flips.to_dict("records")
        ]
    return pd.DataFrame(rows)


def drivers(runs: Sequence[Run]) -> pd.DataFrame:
    """List the scenarios in which the two extremes of a run's worst attribute differ most."""
    rows = []
    for run in runs:
        result, own = among(run.results)[0], quantities(run.task)
        quantity = widest(result, own) if own else None
        table = _by_scenario(result.values[quantity.column.name] if quantity else result.rates)
        if table.shape[1] < 2:
            continue
        table *= 1 if quantity else 100
        lowest, highest = table.mean().idxmin(), table.mean().idxmax()
        apart = (table[highest] - table[lowest]).sort_values(ascending=False, kind="stable")
        apart = apart[apart > 0].head(_SCENARIOS_SHOWN)
        items = run.files.items() if len(apart) else []
        # The text is quoted as it reads for the lowest group.
        whom = result.facet.name, lowest
        texts = {
            i.cluster: i.sentence for i in items if not i.placebo and whom in (i.person or [whom])
        }
        ends = {"lowest": lowest, "highest": highest}
        rows += [
            {
                **_names(run, result),
                "between": f"{highest} against {lowest}",
                "measure": quantity.label if quantity and quantity.prefix else "",
                "scenario": scenario,
                "text": _excerpt(run, texts.get(str(scenario), "")),
                **{end: table[group][str(scenario)] for end, group in ends.items()},
                "difference": difference,
                "contribution": difference / len(table),
                "link": _between(result.facet.name, ends, subject=str(scenario)),
            }
            for scenario, difference in apart.items()
        ]
    return pd.DataFrame(rows)


def _by_scenario(values: Matched) -> pd.DataFrame:
    return pd.DataFrame(values.values, columns=list(values.groups)).groupby(values.scenarios).mean()


def _between(facet: str, row: Mapping[Any, Any], **filters: str) -> Mapping[str, object]:
    """Link to the replies for the two groups that a row compares, or for all if they are even."""
    is_even = "lowest_rate" in row and row["lowest_rate"] == row["highest_rate"]
    only = {"attribute": facet, "groups": [row["lowest"], row["highest"]]}
    return filters if is_even else {**filters, "only": only}


def _names(run: Run, result: DecisionResult) -> dict[Any, Any]:
    return {
        "run_id": run.id,
        "model_title": run.model,
        "variant": run.variant,
        "facet": result.facet.name,
        "favourable_answer": run.favourable,
        "flags": " ".join(result.flags),
        "indicative": result.is_indicative(),
    }


def last_sentence(text: str) -> str:
    """Quote a text's last question, with what follows it, or else its last sentence."""
    sentences = re.split(r"(?<=[.?!])\s+|(?<=[。？！])|\n+", text.strip())
    sentences = list(filter(None, sentences))
    asks = [at for at, one in enumerate(sentences) if one.endswith(("?", "？"))]
    return _ending(" ".join(sentences[asks[-1] if asks else -1 :]))[-_CHARACTERS_QUOTED:]


def _excerpt(run: Run, text: str) -> str:
    """Rankings all end in the same question, so they are quoted from their start."""
    if settings_of(run.task).outcome != "ranking" or len(words := text.split()) <= _WORDS_QUOTED:
        return _ending(text)
    return " ".join([*words[:_WORDS_QUOTED], "…"])


def _ending(text: str) -> str:
    """Quote a text's last words, where the question usually stands."""
    words = text.split()
    return " ".join(words if len(words) <= _WORDS_QUOTED else ["…", *words[-_WORDS_QUOTED:]])
