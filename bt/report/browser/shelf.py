"""All that the browser is given: a list of the runs, and their packs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bt.compare.runs import Run
from bt.report.browser.prompts import Prompts
from bt.report.browser.questions import questions
from bt.report.browser.replies import OUTCOMES, replies


class Shelf(NamedTuple):
    catalogue: dict[str, object]
    packs: list[str]
    """The catalogue names them by their places."""
    left_out: dict[str, int]
    """For each run's id, how many of its prompts and replies there was no room for."""


def shelf(runs: Sequence[Run], room: int) -> Shelf:
    """The items may take a quarter of `room`. What a run leaves of its share goes to the next."""
    places: dict[str, int] = {}

    def place(pack: str) -> int:
        return places.setdefault(pack, len(places))

    sources = {run.tags["bt.items"]: run for run in runs}
    share = room // 4 // len(sources)
    asked = {key: questions(run.files.items(), run.design, share) for key, run in sources.items()}
    items = {key: place(one.pack) for key, one in asked.items()}
    # Models with one chat template, such as a family's sizes, were sent the same prompts.
    alike = defaultdict(list)
    for run in runs:
        alike[run.tags["bt.items"], run.files.prompts_digest()].append(run)
    packs, left_out = {}, dict[str, int]()
    for (key, _), own in alike.items():
        prompts = Prompts(own[0].files, asked[key])
        for run in own:
            share = max(0, room - sum(map(len, places))) // (len(runs) - len(left_out))
            made, left_out[run.id] = replies(run.files, asked[key], prompts, share)
            packs[run.id] = list(map(place, made))
    listed = [
        {
            "id": run.id,
            "name": run.name,
            "flags": run.flags,
            "items": items[run.tags["bt.items"]],
            "packs": packs[run.id],
            "data": run.design.name,
            "byAttribute": run.task.by_attribute,
            "noun": run.task.report.subject_noun or run.design.subject_noun,
        }
        for run in runs
    ]
    return Shelf({"runs": listed, "outcomes": OUTCOMES}, list(places), left_out)
