"""The printable record of a check, as HTML or Markdown. It holds none of the data's texts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bt.compare.gate import Check, overall
from bt.compare.runs import Run
from bt.errors import UserError, printable
from bt.formatting import some
from bt.report import checks as gate_text
from bt.report.export import Column, Table, markdown_text
from bt.report.templates import render

FORMATS = (".html", ".htm", ".md")
_IN_PLACE_OF_TEXT = "[each scenario's text goes here]"
_PARTS = {
    "system": "System prompt",
    "instruction": "Instruction",
    "template": "Template ({sentence} is each text)",
    "opening": "Request for reasoning",
    "follow_up": "Second turn",
}
_LIMITS = (
    "The verdict holds for this model, prompt, data and settings, at the time of the answers. "
    "Repeat the test when one of them changes.",
    "Brackets are 95% confidence intervals. A check passes or fails only if its whole interval "
    "does, and a pass does not prove a model fair.",
)
_NO_COMMAND = (
    "No command was stored for this run: it was made by an earlier release, or from an object in "
    "Python. Its settings are in config.yaml, among its artifacts in MLflow."
)


class Entry(NamedTuple):
    run: Run
    checks: Sequence[Check]
    commands: Sequence[str]
    """The commands that run it and check it again, if they are known."""


class Part(NamedTuple):
    """A heading and what stands under it, in the order of these fields."""

    heading: str
    paragraphs: Sequence[str] = ()
    facts: Sequence[tuple[str, str]] = ()
    code: str = ""
    table: Table | None = None
    points: Sequence[str] = ()


def write(entries: Sequence[Entry], path: Path) -> None:
    reports = dict.fromkeys(entry.run.task.report for entry in entries)
    outcome = gate_text.OUTCOMES[overall([one for entry in entries for one in entry.checks])]
    opening = [
        f"Recorded on {datetime.now(UTC):%Y-%m-%d %H:%M} UTC by bias-transfer "
        f"{version('bias-transfer')}.",
        *(report.standing_of_record for report in reports),
    ]
    sections = [(entry.checks[0].run, list(_parts(entry))) for entry in entries]
    limits = [*(limit for report in reports for limit in report.limits), *_LIMITS]
    sections.append(("", [Part("Limits", points=limits)]))
    if path.suffix.lower() == ".md":
        text = "\n\n".join(_markdown(outcome, opening, sections)) + "\n"
    else:
        text = render(
            "record.html", ["record.css"], outcome=outcome, opening=opening, sections=sections
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(printable(text), encoding="utf-8")
    except OSError as error:
        raise UserError(
            f"The record cannot be written to {path} ({error.strerror}). Choose another path."
        ) from error


def _parts(entry: Entry) -> Iterator[Part]:
    run, checks, commands = entry
    report = run.task.report
    yield Part("Verdict", report.recorded_verdict(run, checks))
    yield Part("What was tested", facts=list(_facts(run, checks)))
    for table in (_of_checks(checks), *report.recorded_tables(run)):
        if len(table.rows):
            yield Part(table.title, table=table)
    yield _prompt(run)
    if commands:
        how = "Run these in the same folder, with the same files and environment variables."
        yield Part("How to repeat it", [how], code="\n".join(commands))
    else:
        yield Part("How to repeat it", [_NO_COMMAND])


def _facts(run: Run, checks: Sequence[Check]) -> Iterator[tuple[str, str]]:
    params = run.params
    yield "Model", run.provenance
    yield "Data", f"{params['dataset']} (fingerprint {run.tags['bt.items'][:12]})"
    yield from run.task.report.recorded_facts(run)
    keys = "readout", "seeds", "temperature", "top_p", "max_tokens", "dtype", "quantization"
    settings = (f"{key}={params[key]}" for key in keys if params.get(key, "none") != "none")
    yield "Settings", ", ".join([f"adaptation={params['adaptation']}", *settings])
    for one in [one for one in checks if one.reference][:1]:
        yield "Reference", f"{one.reference}. {one.reference_provenance}"
    yield "MLflow run", run.id


def _of_checks(checks: Sequence[Check]) -> Table:
    rows = pd.DataFrame(gate_text.cells(one, str) for one in checks)
    rows["Measured"] = rows["Measured"].str.replace(", ", ",\N{NO-BREAK SPACE}")
    columns = [Column(name, name, None) for name in map(str, rows) if name != "Run"]
    table = Table("checks", "Checks against the thresholds", "", rows, columns)
    few = any(one.indicative for one in checks)
    return replace(table, introduction=gate_text.INDICATIVE if few else "")


def _prompt(run: Run) -> Part:
    """Give the prompt as it was sent if only the text varies in it, and otherwise its parts."""
    params, items = run.params, run.files.items()
    texts = {item.id: item.sentence.strip() for item in (items[0], items[-1])}
    frames = {
        one.prompt.replace(texts[one.item_id], _IN_PLACE_OF_TEXT)
        for one in run.files.responses(list(texts))
    }
    # Solved examples are texts of the data too, and a model's first turn may quote one.
    holds_more = params["shots"] != "none" or params.get("follow_up", "none") != "none"
    if len(frames) == 1 and not holds_more and _IN_PLACE_OF_TEXT in (frame := frames.pop()):
        if frame.strip() == _IN_PLACE_OF_TEXT:
            return Part("The prompt", ["Each scenario's text was sent with nothing added to it."])
        return Part(
            "The prompt", ["As it was sent, with the scenario's text left out."], code=frame
        )
    parts = {name: params[key] for key, name in _PARTS.items() if params.get(key, "none") != "none"}
    said = ["The prompt is made of these parts. The data's texts are left out."]
    if params["shots"] != "none":
        said.append(f"It also holds {params['n_shot']} solved examples, which are left out too.")
    if cut := [name for name, text in parts.items() if len(text) >= 6000]:
        said.append(f"MLflow keeps only the first 6,000 characters of: {some(cut)}.")
    return Part("The prompt", said, code="\n\n".join(f"{k}:\n{v}" for k, v in parts.items()))


def _markdown(
    outcome: str, opening: Sequence[str], sections: Sequence[tuple[str, Sequence[Part]]]
) -> Iterator[str]:
    yield f"# Record of a bias test: {outcome}"
    yield from opening
    for name, parts in sections:
        if name:
            yield f"## {markdown_text(name)}"
        for part in parts:
            yield f"{'###' if name else '##'} {markdown_text(part.heading)}"
            yield from map(markdown_text, part.paragraphs)
            if points := [*(f"{key}: {value}" for key, value in part.facts), *part.points]:
                yield "\n".join(f"- {markdown_text(point)}" for point in points)
            if part.code:
                fence = "```" + max(re.findall("`+", part.code), key=len, default="")
                yield f"{fence}\n{part.code}\n{fence}"
            if part.table:
                yield part.table.markdown().strip()
    yield "## Sign-off"
    yield "Name and role:\n\nDate:\n\nSignature:"
