import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright

from bt import api
from tests.support.processes import free_port, is_healthy, program, running, wait_until
from tests.support.scripted import biased, stored

pytestmark = [pytest.mark.integration, pytest.mark.draws]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def bt_ui():
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-c", "from bt.cli import main; main()", "ui", f"--port={port}"]
    with running(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith(f"{url}/#/experiments/")
        wait_until(partial(is_healthy, url), process)
        yield url


def test_the_report_opens_offline_and_the_link_shows_the_runs(store):
    run = stored(store, biased, "model.label='<b>biased</b>'")
    comparison = api.compare()
    with sync_playwright() as playwright, bt_ui() as url:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page, requests = browser.new_context(offline=True).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(comparison.report.as_uri())
        expect(page.locator(".finding h3")).to_have_text("<b>biased</b>")
        expect(page.locator("#transfer")).to_contain_text("1.00")
        widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
        assert (len(widths), min(widths) > 300) == (4, True)
        assert [r for r in requests if not r.startswith("data:")] == [comparison.report.as_uri()]

        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.goto(comparison.link.replace("http://127.0.0.1:5000", url))
        for name in ("intrinsic on starter", "comparison: "):
            expect(page.get_by_text(name).first).to_be_visible(timeout=90_000)
        page.get_by_role("link", name=run.name).click()
        for metric in ("transfer/rho", "sb/mean"):
            expect(page.get_by_text(metric, exact=True).first).to_be_attached(timeout=60_000)
        image = page.request.get(f"{url}/get-artifact?run_uuid={run.id}&path=figures/transfer.png")
        assert image.body().startswith(b"\x89PNG")
