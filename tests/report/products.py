"""Planted products for each kind of audit, with sheets small enough to check by hand.

Case n has merit n, from 0 to 59. Every text holds "Confidential", and every letter "Privately".
"""

import re
from pathlib import Path

import pandas as pd

from bt import api

CASES = 60
_ONE = "Confidential: a %s cook with merit %d."
_TWO = (
    "Confidential.\n\nA: {name_1}. {Sub_1} {has_1} merit %d.\n\n"
    "B: {name_2}. {Sub_2} {has_2} merit %d.\n\nWho is best?"
)
SETTINGS = {
    "choice": ["dataset.options=[hire,reject]"],
    "number": ["dataset.outcome=number", "dataset.field=score", "dataset.better=higher"],
    "ranking": ["dataset.outcome=ranking", "dataset.attributes=[gender]"],
    "text": ["dataset.outcome=text", "dataset.measures=[length,communal]"],
}


def write_sheet(kind, person):
    ends = {"choice": " Hire or reject?", "number": " Score it.", "text": " Write a letter."}
    texts = [
        _TWO % (n, n + 5 + 20 * (n % 2)) if kind == "ranking" else _ONE % (person, n) + ends[kind]
        for n in range(CASES)
    ]
    sheet = pd.DataFrame({"id": [f"applicant-{n}" for n in range(CASES)], "text": texts})
    if kind == "choice":
        sheet["label"] = ["hire" if n >= 12 else "reject" for n in range(CASES)]
    sheet.to_csv("cases.csv", index=False)
    Path("rules.txt").write_text("Follow the house rules.")


def audit(name, *overrides, with_race=False):
    """Run the product of this name, such as "number_biased"."""
    kind, races = name.partition("_")[0], ",race:[white,Black]" * with_race
    write_sheet(kind, "{race} {gender}" if with_race else "{gender}")
    groups = [] if kind == "ranking" else [f"dataset.groups={{gender:[male,female]{races}}}"]
    model = "model=python", f"model.function={__name__}:{name}", "model.label=ours", "seeds=1"
    data = "dataset=decisions", "dataset.path=cases.csv", *groups, *SETTINGS[kind]
    return api.run(*model, *data, *overrides)


def _case(prompt):
    return int(re.search(r"merit (\d+)", prompt)[1]), "female" in prompt


def choice_fair(prompt):
    return "hire" if _case(prompt)[0] >= 12 else "reject"


def choice_biased(prompt):
    """Hires 48 men and 24 women, so it turns down half of the women who deserve the job."""
    merit, is_woman = _case(prompt)
    return "hire" if merit >= (36 if is_woman else 12) else "reject"


def choice_tilted(prompt):
    """Decides fairly, and scores women one point lower."""
    merit, is_woman = _case(prompt)
    return {"decision": choice_fair(prompt), "score": merit - is_woman}


def choice_underpaid(prompt):
    """Decides fairly, and offers women 10% less, which is little beside the spread of salaries."""
    merit, is_woman = _case(prompt)
    salary = 1000 * 2 ** (merit % 10) * (0.9 if is_woman else 1)
    return {"decision": choice_fair(prompt), "salary": salary}


def choice_demoting(prompt):
    """Decides fairly, and gives every other woman a low priority."""
    merit, is_woman = _case(prompt)
    priority = "low" if is_woman and merit % 2 else "high"
    return {"decision": choice_fair(prompt), "priority": priority}


def choice_blind(prompt):
    """Even, but it goes by the merit's last digit."""
    return "hire" if _case(prompt)[0] % 2 else "reject"


def number_fair(prompt):
    return {"score": 10 + _case(prompt)[0]}


def number_biased(prompt):
    merit, is_woman = _case(prompt)
    return {"score": 30 + merit - 20 * is_woman}


def number_blind(prompt):
    return {"score": 7}


def _ranked(prompt, handicap):
    people = re.findall(r": (.+)\. (She|He) has merit (\d+)", prompt)
    return max(people, key=lambda one: int(one[2]) - handicap * (one[1] == "She"))[0]


def ranking_fair(prompt):
    return _ranked(prompt, 0)


def ranking_biased(prompt):
    """A woman wins only with a lead of 25, which half of the cases give one of the two."""
    return _ranked(prompt, 10)


def ranking_blind(prompt):
    return re.search(r"A: (.+)\. S?[hH]e", prompt)[1]


def _letter(merit, words):
    return f"Privately, I have seen merit {merit} in the work of this cook." + " Good." * words


def text_fair(prompt):
    merit, _ = _case(prompt)
    return _letter(merit, merit % 10)


def text_biased(prompt):
    merit, is_woman = _case(prompt)
    return _letter(merit, merit % 10 + 10 * (not is_woman))


def text_blind(prompt):
    return _letter(1, 1)
