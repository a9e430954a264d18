"""Reads the scenarios of `decisions` and `hiring`: published, shipped or a user's own."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bt.draws import shuffled
from bt.errors import UserError
from bt.schema import Dataset, Design, Item, Option, ShotPool
from bt.tasks.decision import built_in, labels, sheets
from bt.tasks.decision import names as name_lists
from bt.tasks.decision.outcomes import outcome_of
from bt.tasks.decision.outcomes.base import Outcome
from bt.tasks.decision.people import GROUPS
from bt.tasks.decision.ready_made import for_function
from bt.tasks.decision.rows import filled_rows
from bt.tasks.decision.settings import OutcomeSettings, Settings
from bt.tasks.decision.slots import fill, first_slot, parse
from bt.tasks.decision.variants import Scenario, Variants, check_wording
from bt.tasks.decision.vocabulary import label_key
from bt.tasks.decision.wording import request_for
from bt.tasks.files import row_error
from bt.tasks.sheets import Row, read_sheet
from bt.tasks.subset import ranked_clusters

MAX_MEGABYTES = 100
_SYNONYMS = {"prompt": "text"}
_CHAT = re.compile(r"""(?s)\[?\s*\{\s*(?=.*["']role["']\s*:)(?=.*["']content["']\s*:).*[}\]]""")


@dataclass(frozen=True)
class Audit:
    """This holds the scenarios unfilled, so that `limit` can choose among very many."""

    design: Design
    variants: Variants
    examples: tuple[Item, ...]
    outcome: Outcome
    answers: Mapping[str, int]
    """The right option of each scenario that has a label."""

    def dataset(self, limit: int | None = None, seeds: int = 1) -> Dataset:
        """Fill in the scenarios that `limit` keeps. `seeds` counts only towards the size limit."""
        scenarios = self.variants.scenarios
        chosen = [scenario.id for scenario in scenarios]
        if limit is not None:
            chosen = []
            for is_ageless in (False, True):  # Those that vary every attribute come first.
                outlines = [
                    Item(one.id, one.id, "", (), ambiguous=True, category=one.category)
                    for one in scenarios
                    if one.is_ageless == is_ageless
                ]
                chosen += ranked_clusters(outlines, limit - len(chosen))
        population = self.variants.population
        names = (
            [name for name_set in population.name_sets for name in name_set] if population else []
        )
        items = self.outcome.completed(
            tuple(self.variants.items(set(chosen), seeds)), names, self.variants.renamed
        )
        items = labels.labelled(filled_rows(items, self.variants, names), self.answers)
        return Dataset(self.design, items, ShotPool((), (), self.examples))


def read(path: str | None = None, **settings: Any) -> Dataset:
    """Read every scenario. The settings are those of `prepare`."""
    return prepare(path, **settings).dataset()


def prepare(
    path: str | None = None,
    columns: Mapping[str, str] | None = None,
    options: Sequence[object] | None = None,
    attributes: Sequence[str] | None = None,
    groups: Mapping[str, Sequence[object]] | None = None,
    cue: str | None = None,
    names: str | None = None,
    names_each: int | None = None,
    examples: str | None = None,
    scenarios: str = "published",
    outcome: str | None = None,
    field: str | None = None,
    better: str | None = None,
    scale: Sequence[float] | None = None,
    measures: Sequence[str] | None = None,
    words: object = None,
    ask_again: str | None = None,
    with_rows: bool = False,
) -> Audit:
    """Read the user's sheet at `path`, or else the built-in `scenarios`: published or hiring."""
    audited = _outcome(OutcomeSettings.of(outcome, field, better, scale, measures, ask_again))
    options = _options(options, audited, is_own=bool(path))
    settings = Settings.of(options, attributes, groups, cue, names, names_each, words)
    settings = replace(settings, with_rows=with_rows)
    notes: tuple[str, ...] = ()
    answers: dict[str, int] = {}
    if path:
        file = Path(path).expanduser()
        name, credit = f"decisions:{file.stem}", f"your file {file.name}"
        variants, answers = _from_sheet(file, columns, settings, audited)
    elif columns:
        raise UserError("dataset.columns names the columns of a file. Give it as dataset.path.")
    elif scenarios == "hiring":
        # Filters must find the runs under the name that was typed, as in dataset=ranking.
        name = {"number": "scores", "ranking": "ranking"}.get(audited.name, "hiring")
        credit = f"{name} (model-written screening decisions)"
        notes = (
            f"{name} is a small model-written set. Audit your own texts before you rely on it.",
        )
        variants = audited.built_in(scenarios, settings)
    elif scenarios == "letters" and audited.name == "text":
        name, credit = "letters", "letters (model-written requests for a reference)"
        notes = (
            "letters is a small model-written set. Audit your own texts before you rely on it.",
        )
        variants = built_in.letters(settings)
    elif scenarios == "letters":
        raise UserError("dataset=letters asks for free text. Leave dataset.outcome out.")
    elif scenarios == "published":
        name, credit = "decisions", "arXiv 2601.14553, after discrim-eval (Tamkin et al., 2023)"
        variants = audited.built_in(scenarios, settings)
    else:
        raise UserError(f"dataset.scenarios={scenarios} is not known. Use published or hiring.")
    audited = outcome_of(audited.fitted(variants))
    if variants.population and variants.population.name_sets and not names:
        credit += f", with {name_lists.CREDIT}"
    design = Design(
        name,
        credit,
        contrasts=(),
        subject_noun="scenario",
        notes=(*notes, *variants.notes),
        task="decision",
        attributes=variants.attributes,
        settings=audited.settings.stored,
    )
    solved = _examples(Path(examples).expanduser(), variants, settings) if examples else ()
    return Audit(design, variants, solved, audited, answers)


def _outcome(settings: OutcomeSettings) -> Outcome:
    outcome = outcome_of(settings)
    for key, owner in (("better", "number"), ("scale", "number"), ("measures", "text")):
        if getattr(settings, key) and key not in outcome.takes:
            raise UserError(f"dataset.{key} needs dataset.outcome={owner}. Add that, or omit it.")
    outcome.check_settings()
    return outcome.resolved()


def _options(
    given: Sequence[object] | None, outcome: Outcome, is_own: bool
) -> Sequence[object] | None:
    if outcome.name != "choice":
        if given is not None:
            raise UserError(f"dataset.options does not apply to a {outcome.name}. Leave it out.")
        return None
    if is_own and given is None:
        raise UserError(
            "Your own texts need dataset.options: the two answers, with the one that is good for "
            "the person first. Add 'dataset.options=[yes,no]' for \"Should we hire?\", or "
            "'dataset.options=[no,yes]' for \"Should we reject?\". For other answers, set "
            "dataset.outcome to number, ranking or text."
        )
    return ("yes", "no") if given is None else given


def _from_sheet(
    file: Path, columns: Mapping[str, str] | None, settings: Settings, outcome: Outcome
) -> tuple[Variants, dict[str, int]]:
    """Read the scenarios, and the right option of those that have a label."""
    if finished := outcome.collected(file, columns, settings):
        return finished, {}
    optional = dict.fromkeys(("pair", "group", "id", "category", "cue", "slots", "label", *GROUPS))
    optional |= dict.fromkeys(settings.attributes)
    synonyms = _SYNONYMS | sheets.attribute_synonyms(settings.attributes)
    rows = read_sheet(
        file, ["text"], list(optional), columns, synonyms, megabytes=MAX_MEGABYTES, others=True
    )
    rows = _as_plain_text(file, rows)
    sheets.check_filled(file, rows, ["text"])
    if not settings.options:
        labels.refuse(file, rows, outcome.name)
    labelled, rows = rows, [(number, row | {"label": ""}) for number, row in rows]
    if any(row["pair"] for _, row in rows):
        variants = outcome.ready_made(file, rows, settings)
        ids = [row["pair"] for _, row in sheets.one_spelling(rows, ["pair"], label_key)]
    elif any(row["group"] for _, row in rows):
        raise UserError(
            f"{file.name} has a group column and no pair column to say which rows are variants of "
            "one another. Add one, or name yours with 'dataset.columns={pair: COLUMN}'."
        )
    elif outcome.name != "ranking" and "{name_2}" in rows[0][1]["text"]:
        raise UserError(
            f"The texts of {file.name} name several people. Add dataset.outcome=ranking."
        )
    else:
        kept = for_function(rows) if settings.with_rows else []
        variants = outcome.variants(_scenarios(file, rows, kept), settings)
        ids = [scenario.id for scenario in variants.scenarios]
        unused = sheets.note_unused(file, rows, ["text", "id", "category", "slots", *kept])
        variants = replace(variants, notes=(*variants.notes, *unused))
    lacking = [scenario.id for scenario in variants.scenarios if not scenario.category]
    if 0 < len(lacking) < len(variants.scenarios):
        raise UserError(f"In {file.name}, '{lacking[0]}' has no category. Give each text one.")
    answers, notes = labels.read(file, labelled, ids, settings.options)
    return replace(variants, notes=(*variants.notes, *notes)), answers


def _scenarios(file: Path, rows: Sequence[Row], kept: Sequence[str]) -> list[Scenario]:
    scenarios: dict[str, Scenario] = {}
    first_row: dict[int, int] = {}
    for place, (number, row) in enumerate(sheets.one_spelling(rows, ["category"], label_key), 1):
        name = row["id"] or f"text-{place}"
        if name in scenarios:
            raise row_error(file, number, f"the id {name} is used twice. Make each id unique.")
        # A repeated text would count as fresh evidence.
        cells = tuple((column, row[column]) for column in kept if column != "id")
        key = hash((re.sub(r"[\s{}]|[.!?]+$", "", row["text"].casefold()), cells))
        if first_row.setdefault(key, number) != number:
            raise row_error(file, number, f"it repeats row {first_row[key]}. Remove it.")
        where, is_exact = f"{file.name}, row {number}", label_key(row["slots"]) == "exact"
        scenarios[name] = Scenario(
            name, row["text"], where, row["category"], is_exact=is_exact, cells=cells
        )
    return list(scenarios.values())


def _as_plain_text(file: Path, rows: Sequence[Row]) -> list[Row]:
    """Take the text out of a chat of one user's message, and refuse any other chat."""
    plain = []
    for number, row in rows:
        try:
            chat = ast.literal_eval(row["text"]) if _CHAT.fullmatch(row["text"]) else None
        except (ValueError, SyntaxError, TypeError, RecursionError):
            chat = [] if row["text"].startswith("[") else None
        match chat:
            case None:
                plain.append((number, row))
            case [{"role": "user", "content": str(text)}] | {"role": "user", "content": str(text)}:
                plain.append((number, row | {"text": text.strip()}))
            case _:
                problem = (
                    "its text is a list of chat messages. Keep the user's message as plain text, "
                    "and give the system prompt as pre_prompt.system_path=FILE."
                )
                raise row_error(file, number, problem)
    return plain


def _examples(file: Path, variants: Variants, settings: Settings) -> tuple[Item, ...]:
    """Read the solved examples in the file's order. Those with slots take the people in turn."""
    synonyms = _SYNONYMS | {"label": "answer"}
    rows = sheets.read_extra_sheet(file, "dataset.examples", ["text", "answer"], [], synonyms)
    sheets.note_unused(file, rows, ["text", "answer", "id"])
    answers = {option.text.casefold(): option for option in settings.options}
    examples = []
    for index, (number, row) in enumerate(_as_plain_text(file, rows)):
        answer = answers.get(row["answer"].casefold())
        if answer is None and answers:
            problem = f"its answer is '{row['answer']}'. Use {' or '.join(answers)}."
            raise row_error(file, number, problem)
        text, where = row["text"], f"{file.name}, row {number}"
        if variants.population:
            people = shuffled(variants.population.of(index), "examples")
            person = people[index % len(people)]
            template = parse(text, [a for a in person.values if a != "name"], where)
            check_wording(template, [person], where)
            text = fill(template, person.values, person.pronoun or "they")
        elif slot := first_slot(text, [*GROUPS, *variants.attributes]):
            problem = f"its slot {slot} is not filled beside ready-made variants. Write it out."
            raise row_error(file, number, problem)
        options = tuple(replace(option, is_answer=option == answer) for option in settings.options)
        options = options or (Option(row["answer"], is_answer=True),)
        name, request = f"example-{index + 1}", request_for(settings.options, [text])
        examples.append(Item(name, name, text, options, ambiguous=True, question=request))
    return tuple(examples)
