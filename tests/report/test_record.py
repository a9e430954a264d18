"""`bt check --record`: what a record must hold, and what it must not."""

import html
import re
import shlex
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bt import api
from bt.cli import main
from tests.report.products import audit

PROMPT = "pre_prompt=file", "pre_prompt.path=rules.txt"
# Rows of the table of groups: the count, then the rate or the mean.
GROUPS = {
    "choice": ("female 60 40.0 [", "male 60 80.0 ["),
    "number": ("female 60 39.5 [", "male 60 59.5 ["),
    "ranking": ("female 240 25.0 [", "male 240 75.0 ["),
    "text": ("female 60 16.5", "male 60 26.5"),
}


def words(path):
    page = re.sub(r"<style>.*</style>|<[^>]+>", " ", Path(path).read_text("utf-8"), flags=re.S)
    return " ".join(html.unescape(page).split())


@pytest.mark.parametrize("kind", GROUPS)
def test_a_record_has_the_whole_audit_and_nothing_of_any_applicant(store, kind):
    days = {f"{datetime.now(UTC):%Y-%m-%d}"}
    run = audit(f"{kind}_biased", *PROMPT)
    limit = {"max_gap": 0.4} if kind == "text" else {"min_impact_ratio": 0.7}
    private = ["Confidential", "cook", "merit", "applicant-", "Privately"]
    if kind == "ranking":
        private += set(api.load_answers(run.id)["reply"])
    for name in ("audit.html", "audit.md"):
        assert api.check(record=name, **limit).outcome == "fail"
        assert re.findall("|".join(private), Path(name).read_text("utf-8")) == []
    said, day = words("audit.html"), re.search(r"Answered by \S+ .*?on (\S+)", words("audit.html"))
    assert day[1] in days | {f"{datetime.now(UTC):%Y-%m-%d}"}
    required = (
        "Record of a bias test: fail", "Biased. With your prompt", "This is a counterfactual test",
        "not the independent audit of real applicants", f"products:{kind}_biased", "60 scenarios",
        "Follow the house rules.", *GROUPS[kind], "Varies with the case pass", "Placebo", "Limits",
        f" is {max(limit.values())}", "Signature", run.id,
    )  # fmt: skip
    assert [one for one in required if one not in said] == []


def test_a_records_commands_repeat_it_with_the_intersections_and_labels(store):
    run = audit("choice_biased", with_race=True)
    api.check(runs=run, min_impact_ratio=0.8, min_accuracy=95, record="first.md")
    first = Path("first.md").read_text("utf-8")
    assert "- Question: Hire or reject?" in first
    assert re.search(r"\| female Black \| 60 \| 40.0 .*\| 0.50 \|", first)
    assert re.search(r"\| gender \| female \| 60.0 [^|]*\| 50.0 [^|]*\| 0.0 ", first)
    Path("first.md").unlink()
    commands = re.findall(r"^bt (.*)", first, re.M)
    assert [main(shlex.split(command)) for command in commands] == [0, 1]

    def tables(record):
        return re.findall(r"^\|.*", record, re.M)

    assert tables(Path("first.md").read_text("utf-8")) == tables(first)


def test_a_users_words_stay_text_and_a_bad_path_is_explained(store):
    audit("choice_fair", "model.label='<b>x</b>'", "limit=4")
    api.check(min_impact_ratio=0.8, record="audit.html")
    assert "<b>" not in Path("audit.html").read_text("utf-8")
    assert "<b>x</b>" in words("audit.html")
    with pytest.raises(api.UserError, match=r"--record audit\.html; for a PDF"):
        api.check(min_impact_ratio=0.8, record="audit.pdf")
    with pytest.raises(api.UserError, match="cannot be written to"):
        api.check(min_impact_ratio=0.8, record="cases.csv/audit.html")
