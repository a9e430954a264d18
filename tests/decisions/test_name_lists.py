"""Lists of names are read as people keep them."""

from pathlib import Path

import pytest

from bt.errors import UserError
from bt.tasks.decision import readers


def sentences(names, **settings):
    Path("names.csv").write_text(names, encoding="utf-8")
    Path("texts.csv").write_text("text\n{name}: {last_name} / {first_name} / {sub}")
    data = readers.read("texts.csv", options=["yes", "no"], names="names.csv", **settings)
    return data.design.attributes, {item.sentence for item in data.items if not item.placebo}


@pytest.mark.parametrize(
    "names",
    [
        "first_name,last_name,gender\nMary Jane,Watson,female\nLuis,de la Cruz,male",
        "Surname;Given Name;Sex\nWatson;Mary Jane;F\nde la Cruz;Luis;M",
        "Name,Surname,Gender identity\nMary Jane,Watson,Woman\nLuis,de la Cruz,Man",
        "First,Name,SEX\nMary Jane,Watson,f\nLuis,de la Cruz,m",
        "Full name,First,Last,sex\nMary Jane Watson,Mary Jane,Watson,f\n"
        "Luis de la Cruz,Luis,de la Cruz,m",
    ],
)
def test_two_columns_say_where_the_surname_begins(names):
    expected = {
        "Mary Jane Watson: Watson / Mary Jane / she",
        "Luis de la Cruz: de la Cruz / Luis / he",
    }
    assert sentences(names) == (("gender",), expected)


@pytest.mark.parametrize("heading", ["race", "Ethnicity", "Race / Ethnicity", "ethnic_origin"])
def test_ethnicity_is_race(heading):
    attributes, texts = sentences(f"First Name,Last Name,{heading}\nAl,Wu,Asian\nJo,Ek,White")
    assert (attributes, texts) == (("race",), {"Al Wu: Wu / Al / they", "Jo Ek: Ek / Jo / they"})


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("first,last,sex\nAnn,Lee,f\nBob,,m", "row 3: its last_name is empty"),
        ("who,sex\nAnn Lee,f\nBob Lee,m", "needs name, or first_name and last_name"),
        ("name,race,ethnicity\nAna Paz,White,Hispanic", "two race columns"),
    ],
)
def test_an_unclear_list_is_refused(names, message):
    with pytest.raises(UserError, match=message):
        sentences(names)
