"""A rerun renders few prompts, and is never served a run that an edit has outdated."""

from dataclasses import replace
from pathlib import Path

from bt.backends.base import open_backend
from bt.pipeline import cells
from bt.pipeline.cells import Cell
from bt.pipeline.runner import Runner
from tests.support import tiny
from tests.support.mock_server import serving
from tests.support.scripted import Scripted, job


def test_a_rerun_finds_its_run_without_planning_every_prompt(store, monkeypatch):
    with serving() as server:
        source = "model=server", "model.id=served", f"model.url={server.url}/v1"
        cell = job(*source, "model.revision=1", "baseline=none", "limit=4")
        first, planned, plan = Runner(store).run(cell), [], cells.plan
        monkeypatch.setattr(cells, "plan", lambda spec: planned.append(spec) or plan(spec))
        assert Runner(store).run(cell).id == first.id
    assert {len(spec.dataset.items) for spec in planned if spec.prompting} == {2}


def test_any_edit_gives_another_recipe(monkeypatch):
    folder = Path(tiny.save("model"))
    spec = job("model=hf", "model.id=model", "adaptation=few", "limit=4").spec
    data, backend = spec.dataset, open_backend(spec.model.source)

    def recipe(backend=backend, **changes):
        return cells.key_of(Cell(replace(spec, **changes), backend))

    seen = [recipe()]
    assert recipe(open_backend(spec.model.source)) == seen[0]
    first, second, *rest = data.items
    seen.append(recipe(dataset=replace(data, items=(first, replace(second, pronoun="ze"), *rest))))
    seen.append(recipe(dataset=replace(data, shots=replace(data.shots, pro=data.shots.pro[:-1]))))
    seen.append(recipe(prompting=replace(spec.prompting, seeds=2)))
    # The weights' digest leaves this file out, and the edit changes neither of the two end items.
    with (folder / "chat_template.jinja").open("a") as template:
        template.write("{% if 'zebra' in messages[-1].content %}!{% endif %}")
    seen.append(recipe(open_backend(spec.model.source)))
    with (folder / "model.safetensors").open("ab") as weights:
        weights.write(b" ")
    seen.append(recipe(open_backend(spec.model.source)))
    monkeypatch.setattr(cells, "_CODE", cells._CODE[1:])
    seen.append(recipe())
    monkeypatch.setattr("bt.pipeline.identity.PROTOCOL_VERSION", 99)
    seen.append(recipe())
    assert len(set(seen)) == len(seen)
    assert recipe(Scripted((), None, [])) is None
