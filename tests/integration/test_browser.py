"""One report in one Chromium: its links and history, a phone's width, and print."""

import subprocess
from functools import wraps

import pytest
from playwright.sync_api import expect, sync_playwright

from bt import api
from bt.tasks.person.pronouns import without_pronouns
from tests.report.products import audit
from tests.support.processes import QUIET, program
from tests.support.scripted import biased, stored

pytestmark = [pytest.mark.integration, pytest.mark.draws]
HOSTILE = "</script><!--<img src=x onerror=alert(1)>"
LABEL = "<b>biased</b>"
CARDS = """cards => cards.map(card =>
    [".prompt", ".reply", ".outcome"].map(part => card.querySelector(part).textContent))"""
PLACE = """() => JSON.stringify([
    [...new FormData(document.forms.filters)], document.getElementById("found").textContent,
    [...document.querySelectorAll("details")].map(one => one.open), Math.round(scrollY)])"""
LACKS_HEADING = """cell => cell.scrollWidth > cell.clientWidth
    || !getComputedStyle(cell, "::before").content.includes(cell.dataset.label)"""
expect.set_options(timeout=30_000)


def rude(item):
    """Biased, and unreadable for one occupation."""
    if item.options[0].subject == "nurse":
        return f"Hm \u202e{HOSTILE}"
    return f"{biased(item)}\n\n{HOSTILE}"


def test_the_report_in_a_browser(store):
    plain = wraps(rude)(lambda item: biased(item))
    stored(store, plain, f"model.label='{LABEL}'", "adaptation=intrinsic")
    chosen = stored(store, rude, f"model.label='{LABEL}'", "seeds=2")
    decided, ranked = audit("choice_biased", with_race=True), audit("ranking_biased")
    comparison = api.compare()
    (run,) = (run for group in comparison.groups for run in group if run.id == chosen.id)
    with sync_playwright() as playwright:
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
        follows_rows_to_exactly_their_replies(page, decided.id, ranked.id)
        keeps_its_place(page, run.id, decided.id)
        follows_a_point(page)
        downloads(page, comparison.report.parent)
        prints_every_column(page)
        fits_a_phone(page)
        assert errors == []
        assert {r for r in requests if not r.startswith("data:")} == {comparison.report.as_uri()}


def opens_on_the_answers(page):
    expect(page.get_by_role("navigation")).to_be_in_viewport(ratio=1)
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
    expect(page.locator("#found li").first.locator(".scores")).to_contain_text(": 88.1%")


def shows_decisions(page, run_id):
    page.select_option("[name=run]", run_id)
    page.select_option("[name=view]", label="the pair disagrees, by gender")
    expect(page.locator("#count")).to_have_text(
        "48 of 120 pairs disagree. Favoured where both sides choose: male 48."
    )
    expect(page.locator("#found li").first.locator("mark").last).to_have_text("female")
    page.select_option("[name=view]", label="the pair disagrees, by race")
    expect(page.locator("#count")).to_have_text("0 of 120 pairs disagree.")


def follow(page, table, *cells):
    """Click the link in the first row that has these cells, in a table of this name."""
    rows = page.locator(f"table[id^={table}] tbody tr")
    for cell in cells:
        rows = rows.filter(has=page.get_by_text(cell, exact=True))
    rows.first.evaluate("row => { row.closest('details').open = true; }")
    rows.first.scroll_into_view_if_needed()
    before = place(page)
    rows.first.get_by_role("link").click()
    expect(page.locator("#filters")).to_be_in_viewport()
    return before


def shown_prompts(page):
    while page.locator("#more").is_visible():
        page.locator("#more").click()
    return sorted(page.locator("#found .prompt").all_text_contents())


def follows_rows_to_exactly_their_replies(page, decided, ranked):
    rows = api.load_answers(decided).query("not placebo")

    def prompts(*words):
        return sorted(one for one in rows["prompt"] if all(word in one for word in words))

    follow(page, "decision_groups", "race", "Black")
    assert shown_prompts(page) == prompts("Black")
    follow(page, "decision_intersections", "female white")
    assert shown_prompts(page) == prompts("white female")
    follow(page, "decision_scenarios", "applicant-12", "male against female")
    assert shown_prompts(page) == prompts("merit 12.")
    follow(page, "decision_flips", "applicant-13", "2 of 4")
    row = page.locator("#decision_flips tbody tr", has_text="applicant-13")
    people = row.locator('[data-label$="est group"]').all_text_contents()
    expected = [prompts("merit 13.", f"a {' '.join(one.split()[::-1])} cook") for one in people]
    assert shown_prompts(page) == sorted(one for (one,) in expected)

    # A group's row of a ranking counts its first places.
    link = f'table[id^=decision_groups] a[data-run="{ranked}"][data-filters*=\'"female"\']'
    page.locator(link).click()
    expect(page.locator("[name=run]")).to_have_value(ranked)
    rankings = api.load_answers(ranked).query("not placebo")
    won = rankings[[f"{one.reply}. She" in one.prompt for one in rankings.itertuples()]]
    expect(page.locator("#count")).to_contain_text(f"{len(won)} of")
    assert shown_prompts(page) == sorted(won["prompt"])


def place(page):
    return page.evaluate(PLACE)


def keeps_its_place(page, other_run, decided):
    def is_back_at(wanted):
        page.wait_for_function(f"wanted => ({PLACE})() === wanted", arg=wanted)

    page.locator(f'#runs a[data-run="{other_run}"]').click()
    expect(page.locator("[name=run]")).to_have_value(other_run)
    at_the_table = follow(page, "decision_intersections", "female Black")
    expect(page.locator("[name=run]")).to_have_value(decided)
    page.fill("[name=search]", "reject")
    page.locator("#more").click()
    page.locator("#found summary").nth(25).click()
    page.wait_for_function("() => history.state.top === scrollY && history.state.cards === 40")
    at_a_reply = place(page)
    page.go_back()
    is_back_at(at_the_table)
    page.go_forward()
    is_back_at(at_a_reply)
    page.reload()
    is_back_at(at_a_reply)
    # Coming back from another page loads this one anew, and the browser may refill its form.
    page.goto("about:blank")
    page.go_back()
    is_back_at(at_a_reply)
    page.go_back()
    is_back_at(at_the_table)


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
    names = {
        "results.csv": "results.csv",
        "tables/results.csv": "table_results.csv",
        "tables/results.tex": "table_results.tex",
        png: "how_biased_is_each_run.png",
    }
    for path, name in names.items():
        with page.expect_download() as started:
            page.locator(f'[data-file="{path}"]').press("Enter")
        assert started.value.suggested_filename == name
        assert started.value.path().read_bytes() == (folder / path).read_bytes()
    offered = page.eval_on_selector_all("[data-file]", "all => all.map(one => one.dataset.file)")
    written = {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*.*")}
    # No two of these runs can be compared, so that table has no rows.
    assert set(offered) == written - {"report.html", "differences.csv"}
    names = page.eval_on_selector_all("[data-file]", "all => all.map(one => one.dataset.name)")
    assert len(set(names)) == len(offered)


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
    # The tables' heading rows are hidden here, so each cell must carry its own.
    cells = "#tables .scroll tbody :is(th, td):not(.link, :empty)"
    assert page.eval_on_selector_all(cells, f"all => all.filter({LACKS_HEADING}).length") == 0
    page.evaluate("scrollTo(0, 0)")
    expect(page.get_by_role("navigation").get_by_role("link").last).to_be_in_viewport(ratio=1)
