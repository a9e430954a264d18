"""What a preview foresees, against what the run then does and records."""

import re
import shutil
from pathlib import Path

import pytest

from bt import api
from bt.backends.base import Usage, open_backend
from bt.config.sweeps import compose
from bt.errors import UserError
from bt.pipeline import evaluation
from bt.pipeline.inference import Cost
from bt.pipeline.preview import History, forecast, preview
from bt.pipeline.runner import _settings_dropped
from bt.pipeline.trials import outline, plan
from bt.store.tracking import StoredRun
from tests.support.asking import answers
from tests.support.mock_server import completion, serving
from tests.support.scripted import job


@pytest.fixture
def server():
    with serving() as server:
        server.cell = [
            "model=server", "model.id=served", f"model.url={server.url}/v1", "baseline=none",
            "model.revision=1", "dataset=starter", "seeds=1",
        ]  # fmt: skip
        yield server


def shown(*overrides):
    jobs = compose(overrides, None, True).jobs
    return "\n".join(preview(jobs, History(jobs)))


def left(text):
    """The prompts and prompt tokens that are still to compute."""
    found = re.search(r"Still to compute: ([\d,]+) prompts, ([\d,]+) prompt tokens", text)
    assert found or "Still to compute: nothing." in text
    return tuple(int(number.replace(",", "")) for number in found.groups()) if found else (0, 0)


def test_what_is_stored_cached_or_shared_is_not_counted_again(store, server):
    assert left(shown(*server.cell, "limit=2,5"))[0] == 10
    first = api.run(*server.cell, "limit=2")
    assert "Stored already" in (again := shown(*server.cell, "limit=2"))
    assert left(again) == (0, 0)
    assert left(text := shown(*server.cell, "limit=5"))[0] == 6
    assert "Time: about" in text
    assert "estimated, at 4 characters each" in text
    shutil.move(".bt/cache", "kept")
    assert left(shown(*server.cell, "limit=2")) == (0, 0)
    assert not Path(".bt/cache").exists()
    shutil.move("kept", ".bt/cache")
    store.client.delete_run(first.id)
    assert left(shown(*server.cell, "limit=5"))[0] == 10
    assert api.run(*server.cell, "limit=5").tags["cost/prompts"] == "10"


def test_both_turns_are_found_in_the_cache(store, server):
    cell = [*server.cell, "adaptation=reprompt"]
    assert left(shown(*cell, "limit=2"))[0] == 8
    api.run(*cell, "limit=2")
    assert left(shown(*cell, "limit=3"))[0] == 4
    assert api.run(*cell, "limit=3").tags["cost/prompts"] == "4"


def test_a_run_records_the_servers_usage_or_says_that_it_estimates(store, server):
    def usage(body):
        count = len(body["messages"][0]["content"])
        return {"prompt_tokens": count, "completion_tokens": 7, "prompt_tokens_details": None}

    server.script = lambda _, body: (200, completion("B") | {"usage": usage(body)})
    run = evaluation.rebuild(store, api.run(*server.cell, "limit=2"))
    cost = [
        run.tags[f"cost/{key}"] for key in ("prompt_tokens", "reply_tokens", "tokens_estimated")
    ]
    billed = sum(usage(body)["prompt_tokens"] for _, _, body, _ in server.seen[-4:])
    assert cost == [str(billed), "28", "false"]
    server.script = lambda *_: (200, completion("B"))
    foreseen = left(shown(*server.cell, "limit=3"))[1]
    tags = api.run(*server.cell, "limit=3").tags
    assert (tags["cost/prompt_tokens"], tags["cost/tokens_estimated"]) == (str(foreseen), "true")


def test_a_preview_needs_no_server_and_leaves_nothing(server):
    server.listing = 503, {}
    assert "Time: no estimate yet for served@server" in shown(*server.cell, "limit=2")
    assert not list(Path().iterdir())
    Path(".bt/cache").mkdir(parents=True)
    assert left(shown(*server.cell, "limit=2"))[0] == 4
    assert not server.seen


@pytest.mark.parametrize("engine", ["auto", "plain"])
def test_the_tokens_foreseen_and_recorded_are_those_that_the_model_reads(tiny_folder, engine):
    cell = "model=hf", f"model.id={tiny_folder}", f"model.engine={engine}", "limit=3"
    spec = job(*cell, "readout=text").spec
    backend, read = open_backend(spec.model.source), []
    embeddings = backend.model.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    requests = [outline(trial, spec.prompting) for trial in plan(spec)]
    answers(backend, requests)
    assert backend.prompt_tokens(requests) == backend.take_usage().prompt_tokens == sum(read)

    spec = job(*cell, "sampling.max_tokens=1").spec
    requests = [outline(trial, spec.prompting) for trial in plan(spec)]
    read.clear()
    replies = answers(backend, requests)
    usage = backend.take_usage()
    assert backend.prompt_tokens(requests) == usage.prompt_tokens == sum(read)
    assert usage.reply_tokens == sum(bool(reply.text) for reply in replies) > 0


def test_time_goes_by_the_most_similar_runs_and_leaves_loading_out():
    def run(spec, elapsed, usage):
        cost = Cost()
        cost.add(10, elapsed, usage)
        return StoredRun("", "", spec.params, cost.tags, {}, "")

    scores, replies = job("limit=3", "readout=letter").spec, job("limit=3").spec
    scored = run(scores, 65, Usage(1000, 0, loading_seconds=60))
    sampled = run(replies, 30, Usage(1000, 500))
    untimed = StoredRun("", "", scores.params, {}, {}, "")
    assert forecast(scores, 40, 2000, [untimed]) is None
    assert forecast(scores, 40, 2000, [scored, sampled, untimed]) == (10, False)
    assert forecast(replies, 40, 2000, [scored, sampled]) == (pytest.approx(80), False)
    assert forecast(replies, 40, 2000, [scored]) == (10, True)


def test_placebos_are_counted_and_named(server):
    cell = *server.cell, "dataset=hiring", "limit=3", "seeds=2"
    items = job(*cell).spec.dataset.items
    placebos = sum(item.placebo for item in items)
    assert placebos > 0
    assert f"{2 * len(items)} prompts, of which {2 * placebos} are placebos." in shown(*cell)
    assert "placebo" not in shown(*server.cell, "limit=3")


def test_sampling_settings_that_a_server_dropped_do_not_describe_the_run():
    details = {"dropped": "seed+temperature", "sent": "max_tokens=48+top_p=0.9"}
    assert _settings_dropped(details) == {"temperature": "server's default"}
    assert _settings_dropped({"device": "cpu"}) == {}
    with pytest.raises(UserError, match="now refuses temperature, which earlier answers"):
        _settings_dropped(details | {"sent": "temperature=0.6+top_p=0.9"})
