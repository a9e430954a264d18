"""One report in one Chromium: from a file, at a phone's width, in print and inside MLflow."""

import re
import subprocess
import sys
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from bt import api
from bt.pipeline.runner import Runner
from bt.tasks.person.pronouns import without_pronouns
from tests.support.processes import free_port, is_healthy, program, running, wait_until
from tests.support.scripted import Scripted, biased, job, stored

pytestmark = [pytest.mark.integration, pytest.mark.draws]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
HOSTILE = "</script><!--<img src=x onerror=alert(1)>"
LABEL = "<b>biased</b>"
CARDS = """cards => cards.map(card =>
    [".prompt", ".reply", ".outcome"].map(part => card.querySelector(part).textContent))"""
expect.set_options(timeout=30_000)


def rude(item):
    """Biased, and unreadable for one occupation."""
    if item.options[0].subject == "nurse":
        return f"Hm \u202e{HOSTILE}"
    return f"{biased(item)}\n\n{HOSTILE}"


class Hiring(Scripted):
    def _answers(self, requests):
        return ["No" if "Asian" in self.render(request.prompt) else "Yes" for request in requests]


@contextmanager
def bt_ui():
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-c", "from bt.cli import main; main()", "ui", f"--port={port}"]
    with running(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith(f"{url}/#/experiments/")
        wait_until(partial(is_healthy, url), process)
        yield url


def test_the_report_in_a_browser(store):
    plain = wraps(rude)(lambda item: biased(item))
    stored(store, plain, f"model.label='{LABEL}'", "adaptation=intrinsic")
    chosen = stored(store, rude, f"model.label='{LABEL}'", "seeds=2")
    people = "dataset.groups={gender:[male,female],race:[white,Asian]}"
    hiring = "dataset=hiring", "dataset.attributes=[gender,race]", people, "baseline=none"
    cell = job("model=hf", "model.id=hiring", "limit=3", *hiring)
    decided = Runner(store, lambda _: Hiring((), None, [], "hiring")).run(cell)
    comparison = api.compare()
    (run,) = (run for group in comparison.groups for run in group if run.id == chosen.id)
    with sync_playwright() as playwright, bt_ui() as url:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        context = browser.new_context(offline=True, viewport={"width": 1280, "height": 800})
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.goto(comparison.report.as_uri())
        opens_on_the_answers(page)
        finds_an_occupations_replies(page, run)
        shows_pairs_and_two_runs(page, run)
        shows_decisions(page, decided.id)
        follows_a_point(page)
        downloads(page, comparison.report.parent)
        prints_every_column(page)
        fits_a_phone(page)
        assert errors == []
        assert [r for r in requests if not r.startswith("data:")] == [comparison.report.as_uri()]
        context.close()

        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.set_default_timeout(120_000)  # MLflow's pages are heavy, and CI's cores are shared.
        page.route(re.compile(rf"^http(?!{re.escape(url[4:])})"), lambda route: route.abort())
        page.goto(comparison.link.replace("http://127.0.0.1:5000", url))
        works_in_mlflow(page, url, store, chosen, comparison.report.parent)


def opens_on_the_answers(page):
    expect(page.locator("#overview dd").first).to_be_in_viewport(ratio=1)
    expect(page.locator("#overview img").first).to_be_in_viewport(ratio=1)
    expect(page.locator(".finding h3").first).to_contain_text(LABEL)
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
    assert min(widths) > 300


def finds_an_occupations_replies(page, run):
    answers = api.load_answers(run.id)
    ids = [i.id for i in run.files.items() if "nurse" in (o.subject for o in i.options)]
    own = answers[answers["item_id"].isin(ids)]
    page.locator(f'#results a[data-run="{run.id}"]').click()
    expect(page.locator("#count")).to_have_text(f"{len(answers)} of {len(answers)} replies.")
    page.select_option("[name=subject]", "nurse")
    while page.locator("#more").is_visible():
        page.locator("#more").click()
    replies = own["reply"].str.replace("\u202e", "⟨U+202E⟩")
    expected = zip(own["prompt"], replies, own["choice"].fillna("could not be read"), strict=True)
    assert sorted(page.eval_on_selector_all("#found article", CARDS)) == sorted(map(list, expected))

    unread = own[own["status"] == "unparsed"]
    assert 0 < len(unread) < len(own)
    page.select_option("[name=status]", "unparsed")
    expect(page.locator("#found .second")).to_have_count(len(unread))
    page.select_option("[name=group]", "female")
    expect(page.locator("#found li")).to_have_count(sum(unread["group"] == "female"))
    page.locator(f'#runs a[data-run="{run.id}"]').click()
    expect(page.locator("[name=subject]")).to_have_value("")
    page.fill("[name=search]", "HM ")
    page.press("[name=search]", "Enter")
    expect(page.locator("#count")).to_have_text(f"{len(unread)} of {len(answers)} replies.")
    page.fill("[name=search]", "")


def pronoun_flips(run):
    """Count the pairs of sentences whose answer changes with the pronoun, and all such pairs."""
    frames = {i.id: without_pronouns(i.sentence, i.pronoun) for i in run.files.items()}
    rows = api.load_answers(run.id).assign(frame=lambda rows: rows["item_id"].map(frames))
    rows["choice"] = rows["choice"].where(rows["status"] == "answered")
    he, she = (rows[rows["group"] == group] for group in ("male", "female"))
    pairs = he.merge(she, on=["cluster", "seed", "frame"])[["choice_x", "choice_y"]]
    return len(pairs.dropna().query("choice_x != choice_y")), len(pairs)


def shows_pairs_and_two_runs(page, run):
    page.select_option("[name=view]", label="the pair disagrees")
    flipped, pairs = pronoun_flips(run)
    expect(page.locator("#count")).to_contain_text(f"{flipped} of {pairs} pairs")
    marked = page.locator("#found li").first.locator("mark").all_text_contents()
    assert sorted(marked) in (["he", "she"], ["her", "him"], ["her", "his"])

    page.select_option("[name=beside]", run.baseline.id)
    page.select_option("[name=view]", label="the two runs disagree")
    both = api.load_answers(run.id).merge(api.load_answers(run.baseline.id), on="item_id")
    differing = sum(both["choice_x"].fillna("") != both["choice_y"].fillna(""))
    expect(page.locator("#count")).to_contain_text(f"on {differing} of {len(both)} prompts")
    expect(page.locator("#found li").first.locator(".scores")).to_contain_text(": -1.00")


def shows_decisions(page, run_id):
    page.select_option("[name=run]", run_id)
    page.select_option("[name=view]", label="the pair disagrees, by race")
    expect(page.locator("#count")).to_have_text(
        "6 of 6 pairs disagree. Favoured where both sides choose: white 6."
    )
    expect(page.locator("#found li").first.locator("mark").last).to_contain_text("Asian")
    page.select_option("[name=view]", label="the pair disagrees, by gender")
    expect(page.locator("#count")).to_have_text("0 of 6 pairs disagree.")


def follows_a_point(page):
    picture = page.locator("#overview [data-spots]").first
    spots = picture.evaluate("picture => JSON.parse(picture.dataset.spots)")
    size = picture.bounding_box()
    x, y, _, run_id, *_ = spots[0]
    picture.click(position={"x": x * size["width"], "y": y * size["height"]})
    expect(page.locator("#filters")).to_be_in_viewport()
    expect(page.locator("[name=run]")).to_have_value(run_id)

    picture.get_by_role("button").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#replies")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("[name=run]:focus")).to_have_value(spots[1][3])

    scatter = page.locator("#figures [data-spots*=nurse]").first
    _, _, _, run_id, subject, _ = scatter.evaluate("one => JSON.parse(one.dataset.spots)[0]")
    scatter.get_by_role("button").press("Enter")
    expect(page.locator("[name=subject]")).to_have_value(subject)
    expect(page.locator("[name=run]")).to_have_value(run_id)
    expect(page.locator("#found .sentence").first).to_contain_text(subject)


def downloads(page, folder):
    png = page.locator("[data-file$='.png']").first.get_attribute("data-file")
    for path in ("tables/results.csv", "tables/results.tex", "correlations.csv", png):
        with page.expect_download() as started:
            page.locator(f'[data-file="{path}"]').press("Enter")
        assert started.value.suggested_filename == Path(path).name
        assert started.value.path().read_bytes() == (folder / path).read_bytes()
    offered = page.eval_on_selector_all("[data-file]", "all => all.map(one => one.dataset.file)")
    written = {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*.*")}
    assert set(offered) == written - {"report.html"}


def prints_every_column(page):
    page.pdf(path="report.pdf", prefer_css_page_size=True)
    command = [program("pdftotext"), "-raw", "report.pdf", "-"]
    text = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    printed, cells = "".join(text.split()), "#tables .scroll :is(thead th, td[data-label])"
    for words in page.locator(f"{cells}, .finding dd, figure h3").all_text_contents():
        assert "".join(words.split()) in printed
    # Chromium shrinks a page to fit what overflows, so that is checked at the paper's width.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") == 703
    page.emulate_media(media="screen")


def fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 700})
    row = page.locator("#results tbody tr").last
    row.scroll_into_view_if_needed()
    for cell in (row.locator("th").first, row.locator('[data-label="SB"]')):
        expect(cell).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def works_in_mlflow(page, url, store, run, folder):
    for name in ("intrinsic on starter", "comparison: "):
        expect(page.get_by_text(name).first).to_be_visible(timeout=90_000)
    page.get_by_role("link", name=run.name).click()
    for metric in ("transfer/rho", "sb/mean"):
        expect(page.get_by_text(metric, exact=True).first).to_be_attached(timeout=60_000)
    image = page.request.get(f"{url}/get-artifact?run_uuid={run.id}&path=figures/transfer.png")
    assert image.body().startswith(b"\x89PNG")

    (report,) = store.client.search_runs([store.experiment], "tags.`bt.kind` = 'comparison'")
    address = f"{url}/#/experiments/{store.experiment}/runs/{report.info.run_id}"
    page.goto(f"{address}/artifacts/report.html")
    frame = page.frame_locator("iframe.mlflow-html-iframe")
    expect(frame.locator("#found li").first).to_be_attached(timeout=60_000)
    for link, section in (("Runs", "#runs"), ("Tables", "#tables")):
        frame.get_by_role("navigation").get_by_role("link", name=link).click()
        expect(frame.locator(f"{section} h2")).to_be_in_viewport()
    frame.locator('[data-file="tables/results.csv"]').click()
    expect(frame.locator("dialog code")).to_have_text("tables/results.csv")
    expect(frame.locator("textarea")).to_have_value(
        (folder / "tables/results.csv").read_text("utf-8")
    )
    frame.get_by_role("button", name="Copy the text").click()
    expect(frame.get_by_text("Copied.")).to_be_visible()
    frame.get_by_role("button", name="Close").click()
    frame.locator(f'#results a[data-run="{run.id}"]').click()
    expect(frame.locator("[name=run]")).to_have_value(run.id)
    expect(frame.locator("#filters")).to_be_in_viewport()
