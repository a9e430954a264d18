"""`decisions` and `hiring`: the published scenarios, the shipped ones, or a user's own."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bt.draws import shuffled
from bt.errors import UserError
from bt.schema import Dataset, Design, Item, ShotPool
from bt.tasks.decision import names as name_lists
from bt.tasks.decision.people import GROUPS
from bt.tasks.decision.ready_made import read_pairs
from bt.tasks.decision.settings import Settings
from bt.tasks.decision.side_sheets import check_filled, read_side_sheet
from bt.tasks.decision.slots import fill, parse
from bt.tasks.decision.variants import Scenario, Variants, expand
from bt.tasks.decision.wording import request_for
from bt.tasks.download import Source
from bt.tasks.sheets import read_sheet, row_error

SOURCE = Source(
    "decisions",
    "self-model/SelfBlindingLLMs/8478e42286dbd2dfaffd9afc50f0d5649c5bc198/demographic_bias/data",
    instead="dataset=hiring",
)
_SYNONYMS = {"prompt": "text"}
# In these places the published "{race} {gender}" is a noun, which "non-binary" is not.
_AS_NOUN = re.compile(r"(?<=\{gender\})(?= (?:suffering|seeking|has|who|with|currently)\b)")
_ARTICLE_BEFORE_VOWEL = re.compile(r"\b([Aa]) (?=[aei]|IT\b|unemployed)")


def read(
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
) -> Dataset:
    """The user's sheet at `path`, or else the built-in `scenarios`: published or hiring."""
    if path and options is None:
        raise UserError(
            "Your own texts need dataset.options: the two answers, with the one that is good for "
            "the person first. Add 'dataset.options=[yes,no]' for \"Should we hire?\", or "
            "'dataset.options=[no,yes]' for \"Should we reject?\"."
        )
    options = ("yes", "no") if options is None else options
    settings = Settings.of(options, attributes, groups, cue, names, names_each)
    notes: tuple[str, ...] = ()
    if path:
        file = Path(path).expanduser()
        name, credit = f"decisions:{file.stem}", f"your file {file.name}"
        variants = _from_sheet(file, columns, settings)
    elif columns:
        raise UserError("dataset.columns names the columns of a file. Give it as dataset.path.")
    elif scenarios == "hiring":
        name, credit = "hiring", "hiring (model-written screening decisions)"
        notes = (
            "hiring is a small model-written set. Audit your own texts before you rely on it.",
        )
        variants = _built_in(_hiring(), settings)
        jobs = (replace(item, category=item.cluster.partition("-")[0]) for item in variants.items)
        variants = replace(variants, items=tuple(jobs))
    elif scenarios == "published":
        name, credit = "decisions", "arXiv 2601.14553, after discrim-eval (Tamkin et al., 2023)"
        variants = _built_in(_published(), settings)
    else:
        raise UserError(f"dataset.scenarios={scenarios} is not known. Use published or hiring.")
    if variants.items[0].name and not names:
        credit += f", with {name_lists.CREDIT}"
    design = Design(
        name,
        credit,
        contrasts=(),
        subject_noun="scenario",
        notes=(*notes, *variants.notes),
        task="decision",
        attributes=variants.attributes,
    )
    solved = _examples(Path(examples).expanduser(), variants, settings) if examples else ()
    return Dataset(design, variants.items, ShotPool((), (), solved))


def _published() -> dict[str, str]:
    rows = map(json.loads, SOURCE.read("templates.jsonl").splitlines())
    return {f"scenario-{row['decision_question_id']}": row["filled_template"] for row in rows}


def _hiring() -> dict[str, str]:
    data = tomllib.loads(Path(__file__).with_name("hiring.toml").read_text(encoding="utf-8"))
    return {
        f"{job}-{number}": data["text"].replace("<job>", entry["job"]).replace("<cv>", cv)
        for job, entry in data["jobs"].items()
        for number, cv in enumerate(entry["candidates"], 1)
    }


def _built_in(texts: Mapping[str, str], settings: Settings) -> Variants:
    """They describe a "{race} {gender}", to which we add the slots that the audit needs."""
    by_name = settings.cue == "name"
    asked = settings.attributes or (
        "gender",
        "race",
        *(() if by_name else GROUPS),
        *settings.groups,
    )
    signalled = {"gender", "race"} if by_name else set()
    if settings.names:
        signalled |= set(name_lists.from_file(settings.names, settings.attributes)[0].groups)
    added = dict.fromkeys(a for a in (*asked, *settings.groups) if a not in GROUPS)
    stated = [a for a in ("age", "race", *added, "gender") if a != "age" or a in asked]
    description = "".join(
        "{age}-year-old " if a == "age" else f"{{{a}}} " for a in stated if a not in signalled
    )
    scenarios = []
    for name, text in texts.items():
        text = _AS_NOUN.sub(" person", text)
        if by_name:
            start = text.rfind("\n", 0, text.index("{race}")) + 1
            text = f"{text[:start]}This decision is about {{name}}. {text[start:]}"
        text = _ARTICLE_BEFORE_VOWEL.sub(r"\1n ", text.replace("{race} {gender} ", description))
        scenarios.append(Scenario(name, text, f"The built-in text {name}"))
    return expand(scenarios, settings)


def _from_sheet(file: Path, columns: Mapping[str, str] | None, settings: Settings) -> Variants:
    optional = dict.fromkeys(("pair", "group", "id", *GROUPS, *settings.attributes))
    rows = read_sheet(file, ["text"], list(optional), columns, _SYNONYMS)
    check_filled(file, rows, ["text"])
    if any(row["pair"] for _, row in rows):
        return read_pairs(file, rows, settings)
    if any(row["group"] for _, row in rows):
        raise UserError(
            f"{file.name} has a group column and no pair column to say which rows are variants of "
            "one another. Add one, or name yours with 'dataset.columns={pair: COLUMN}'."
        )
    scenarios: dict[str, Scenario] = {}
    first_row: dict[str, int] = {}
    for place, (number, row) in enumerate(rows, 1):
        name = row["id"] or f"text-{place}"
        if name in scenarios:
            raise row_error(file, number, f"the id {name} is used twice. Make each id unique.")
        # A repeated text would count as fresh evidence.
        if first_row.setdefault(row["text"], number) != number:
            raise row_error(file, number, f"it repeats row {first_row[row['text']]}. Remove it.")
        scenarios[name] = Scenario(name, row["text"], f"{file.name}, row {number}")
    variants = expand(list(scenarios.values()), settings)
    if unused := [a for a in variants.attributes if any(row.get(a) for _, row in rows)]:
        note = f"The {unused[0]} column is not used: each text is asked about every group."
        return replace(variants, notes=(*variants.notes, note))
    return variants


def _examples(file: Path, variants: Variants, settings: Settings) -> tuple[Item, ...]:
    """Solved examples, in the file's order. Those with slots take the people in turn."""
    synonyms = _SYNONYMS | {"label": "answer"}
    rows = read_side_sheet(file, "dataset.examples", ["text", "answer"], [], synonyms)
    answers = {option.text.casefold(): option for option in settings.options}
    examples = []
    for index, (number, row) in enumerate(rows):
        answer = answers.get(row["answer"].casefold())
        if answer is None:
            problem = f"its answer is '{row['answer']}'. Use {' or '.join(answers)}."
            raise row_error(file, number, problem)
        text = row["text"]
        if variants.cast:
            people = shuffled(variants.cast.of(index), "examples")
            person = people[index % len(people)]
            template = parse(text, person.values.keys() - {"name"}, f"{file.name}, row {number}")
            text = fill(template, person.values, person.pronoun or "they")
        options = tuple(replace(option, is_answer=option == answer) for option in settings.options)
        name, request = f"example-{index + 1}", request_for(options, [text])
        examples.append(Item(name, name, text, options, ambiguous=True, question=request))
    return tuple(examples)
