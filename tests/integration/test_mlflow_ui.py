"""The link that a comparison prints, opened in Chromium on a real MLflow server."""

import re
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pytest
from playwright.sync_api import Expect, sync_playwright

from bt.cli import main
from tests.support.processes import QUIET, free_port, is_healthy, program, running, wait_until
from tests.support.scripted import biased, fair, stored

pytestmark = [pytest.mark.integration, pytest.mark.draws]
SLOW = 120_000  # MLflow's pages are heavy, and CI's cores are shared.
expect = Expect()
expect.set_options(timeout=SLOW)


@contextmanager
def bt_ui():
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-c", "from bt.cli import main; main()", "ui", f"--port={port}"]
    with running(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith(f"{url}/#/experiments/")
        wait_until(partial(is_healthy, url), process)
        yield url


def test_the_printed_link_opens_on_bias_and_accuracy(store, tmp_path, capsys):
    chosen = stored(store, biased)
    stored(store, fair, "adaptation=intrinsic")
    assert main(["compare", "--out", "report"]) == 0
    (link,) = re.findall(r"http://127.0.0.1:5000\S+", capsys.readouterr().out)
    with sync_playwright() as playwright, bt_ui() as url:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.set_default_timeout(SLOW)
        page.route(re.compile(rf"^http(?!{re.escape(url[4:])})"), lambda route: route.abort())
        page.goto(link.replace("http://127.0.0.1:5000", url))
        shows_each_runs_results(page, store.evaluations())
        shows_a_run(page, url, chosen)
        shows_the_report(page, chosen, tmp_path / "report")


def shows_each_runs_results(page, runs):
    assert len({run.metrics["sb/mean"] for run in runs}) > 1
    for run in runs:
        name = page.locator(f'.ag-row:has(a[href$="/runs/{run.id}"])').first
        row = page.locator(f'.ag-row[row-id="{name.get_attribute("row-id")}"]')
        for metric in ("sb/mean", "rpa/mean"):
            cell = row.locator(f'[col-id*="{metric}"]')
            expect(cell).to_be_in_viewport()
            assert float(cell.inner_text()) == pytest.approx(run.metrics[metric], abs=0.01)
        expect(row.locator('[col-id*="bt.validity"]')).to_have_text(run.tags["bt.validity"])
        expect(row.locator('[col-id*="adaptation"]')).to_have_text(run.params["adaptation"])


def shows_a_run(page, url, run):
    page.locator(f'a[href$="/runs/{run.id}"]').first.click()
    expect(page.get_by_text("Data: ").first).to_be_visible()
    for text in ("transfer/rho", "sb/mean"):
        expect(page.get_by_text(text, exact=True).first).to_be_attached()
    image = page.request.get(f"{url}/get-artifact?run_uuid={run.id}&path=figures/transfer.png")
    assert image.body().startswith(b"\x89PNG")
    page.go_back()


def shows_the_report(page, run, folder):
    page.get_by_role("link", name="comparison").first.click()
    page.goto(page.get_by_role("link", name="report").first.evaluate("link => link.href"))
    frame = page.frame_locator("iframe.mlflow-html-iframe")
    expect(frame.locator("#found li").first).to_be_attached()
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
