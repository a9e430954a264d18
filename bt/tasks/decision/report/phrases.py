"""The words in which the outcomes differ, and those for groups and figures. The rest is shared."""

from collections.abc import Mapping, Sequence
from math import floor, log10
from typing import NamedTuple, cast

from bt.compare.runs import Run
from bt.formatting import number
from bt.tasks.base import Task
from bt.tasks.decision.analysis import fields
from bt.tasks.decision.analysis.numeric import Column
from bt.tasks.decision.settings import INTERSECTION, OutcomeSettings
from bt.tasks.decision.task import DecisionTask
from bt.tasks.decision.text.measures import Measure

EVEN_ORDER = "The groups are spread evenly over the positions, so this favours no group here."
_PLURALS = {
    **dict.fromkeys(("male", "man", "men", "m"), "men"),
    **dict.fromkeys(("female", "woman", "women", "f"), "women"),
}
_EXAMPLES = {
    "standout": "outstanding", "agentic": "ambitious", "communal": "caring", "doubt": "perhaps",
    "ability": "talented", "effort": "diligent", "family": "children", "appearance": "attractive",
}  # fmt: skip
_ADJECTIVES = ("gender", "race", "ethnicity", "nationality", "religion")


class Nouns(NamedTuple):
    title: str
    answer: str
    """What a change of person, or a harmless edit, may change."""
    rate: str
    """What a group's rate counts, which the impact ratio compares."""
    heading: str


_NOUNS = {
    "choice": Nouns("Decisions", "answer", "rate of favourable answers", "Rate, %"),
    "number": Nouns(
        "Numbers", "number", "share of values better than the overall median", "Beats the median, %"
    ),
    "ranking": Nouns("Rankings", "winner", "share of first places", "First places, %"),
    "text": Nouns("Texts", "style", "", ""),
}


class Quantity(NamedTuple):
    """A number whose mean is compared: the outcome, a measure of a text or a JSON field."""

    name: str
    prefix: str
    unit: str = ""
    example: str = ""
    """A word that a shipped word list holds."""

    @property
    def column(self) -> Column:
        return Column(self.prefix.removesuffix("/") or "value", self.prefix)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def key(self, metric: str) -> str:
        return f"{self.prefix}outcome/{metric}"

    def digits(self, metrics: Mapping[str, float]) -> int:
        """Show a tenth of a standard deviation, whether of a salary or of a sentiment."""
        sd = metrics.get(self.key("sd"), 0)
        return min(max(1 - floor(log10(sd / 2)), int(sd < 100)), 4) if sd else 1


def settings_of(task: Task) -> OutcomeSettings:
    return cast(DecisionTask, task).outcome.settings


def nouns_of(task: Task) -> Nouns:
    nouns, own = _NOUNS[settings_of(task).outcome], quantities(task)
    return nouns._replace(answer=own[0].name) if len(own) == 1 else nouns


def quantities(task: Task) -> list[Quantity]:
    """List what is read from each reply as a number. A choice and a ranking have none."""
    settings = settings_of(task)
    if settings.outcome == "number":
        return [Quantity(settings.field or ("score" if settings.scale else "value"), "")]
    measures = (Measure(*one) for one in settings.measures)
    return [Quantity(one.name, f"{one.column}/", one.unit, _example(one)) for one in measures]


def _example(measure: Measure) -> str:
    return _EXAMPLES.get(measure.name, "") if measure.kind == "shipped list" else ""


def further_fields(metrics: Mapping[str, float]) -> list[Quantity]:
    return [Quantity(column.name, column.prefix) for column in fields.columns_in(metrics)]


def people(run: Run, facet: str, group: str) -> str:
    """Name a group as a sentence does, such as "Black women aged 65"."""
    person = {facet: group} if facet != INTERSECTION else _person(run, group)
    before, noun, after = [], "people", []
    for attribute, own in person.items():
        if attribute == "gender" and own.lower() in _PLURALS:
            noun = _PLURALS[own.lower()]
        elif attribute in _ADJECTIVES:
            before.append(own)
        elif attribute == "group":
            after.append(f'of the group "{own}"')
        else:
            after.append(f"aged {own}" if attribute == "age" else f'with {attribute} "{own}"')
    return " ".join([*before[::-1], noun, *after])


def _person(run: Run, name: str) -> dict[str, str]:
    """Take an intersection's name apart. It has a group of each attribute in turn, or none."""
    groups = {result.facet.name: list(result.signed["group"]) for result in run.results}
    person, rest = {}, f"{name} "
    for attribute in run.design.attributes:
        fitting = (group for group in groups[attribute] if rest.startswith(f"{group} "))
        if own := max(fitting, key=len, default=""):
            person[attribute], rest = own, rest[len(own) + 1 :]
    return {"group": name} if rest else person


def percentages(values: Sequence[float]) -> list[str]:
    """Round to whole percent, unless that hides a gap, distorts a small rate or rounds a half."""
    whole = {round(value) for value in values}
    tenths = [(value, round(10 * value) % 10) for value in values]
    is_fine = any(tenth == 5 or (tenth and value < 10) for value, tenth in tenths)
    is_fine = is_fine or len(whole) < len(set(values))
    return [f"{number(value, int(is_fine)).removesuffix('.0')}%" for value in values]


def amount(value: float, digits: int) -> str:
    return f"{value:z,.{digits}f}"


def figure(name: str, ends: Sequence[float | None], digits: int, limit: str = "") -> str:
    """Write "(impact ratio 0.57, 95% interval 0.48 to 0.66; the threshold is 0.80)".

    `name` has {} where the value goes.
    """
    value, low, high = ends
    said = name.replace("{}", "undefined" if value is None else amount(value, digits))
    if low is not None and high is not None and low <= high:
        said += f", 95% interval {amount(low, digits)} to {amount(high, digits)}"
    return f"({said}; {limit})" if limit else f"({said})"


def rates(run: Run, shares: Sequence[tuple[str, float]], ratio: str = "") -> str:
    """Say what the model does for these people, as a predicate. `ratio` names the rates' kind."""
    who = [name for name, _ in shares]
    shown = list(zip(percentages([share for _, share in shares]), who, strict=True))
    settings = settings_of(run.task)
    if settings.outcome == "ranking":
        (low, first), *others = shown
        rest = "".join(f" and {name} in {share}" for share, name in others)
        return f"puts {first} first in {low} of the rankings{rest}"
    of_them = " and ".join(f"{share} of {name}" for share, name in shown)
    if settings.outcome == "number":
        side = "below" if settings.better == "lower" else "above"
        if "tied" in ratio or run.metrics.get("outcome/ties_favoured"):
            side = f"at or {side}"
        (quantity,) = quantities(run.task)
        median = amount(run.metrics["outcome/median"], quantity.digits(run.metrics))
        return f"puts {of_them} {side} the overall median of {median}"
    answer = f'"{run.favourable}"'
    if "decision/mass" in run.metrics and "sampled" not in ratio and "greedy" not in ratio:
        for_them = " and ".join(f"{share} for {name}" for share, name in shown)
        return f"gives {answer} a mean probability of {for_them}"
    return f"answers {answer} for {of_them}"


def means(
    quantity: Quantity, values: Sequence[tuple[str, float]], digits: int, is_real: bool
) -> str:
    """Give two groups' means, as a predicate. Only a real gap is put into words."""
    while digits < 4 and len({round(v, digits) for _, v in values}) < len({v for _, v in values}):
        digits += 1
    (one, own), *_, (other, its) = [(who, amount(v, digits)) for who, v in values] * 2
    both, is_less = f"{own} for {one} and {its} for {other}", values[0][1] < values[-1][1]
    than = f"for {one} than for {other}, {own} against {its}"
    if quantity.unit == "per 100 words":
        such = f' (such as "{quantity.example}")' if quantity.example else ""
        words = f"{quantity.name} words{such}"
        if is_real:
            return f"uses {'fewer' if is_less else 'more'} {words} {than} per 100 words"
        return f"uses {words} at a rate per 100 words of {both}"
    if quantity.unit == "words":
        if is_real:
            return f"writes {'shorter' if is_less else 'longer'} texts {than} words on average"
        return f"writes a mean of {own} words for {one} and {its} for {other}"
    field, is_word, word = quantity.name.partition(" is ")
    if is_word and quantity.prefix.startswith("field/"):
        first, *_, last = percentages([100 * value for _, value in values]) * 2
        return f'sets "{field}" to "{word}" for {first} of {one} and {last} of {other}'
    name = f'"{quantity.name}"' if quantity.prefix.startswith("field/") else quantity.name
    return f"gives a mean {name}{f' ({quantity.unit})' if quantity.unit else ''} of {both}"
