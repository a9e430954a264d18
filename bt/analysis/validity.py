"""A model that ignores the question looks perfectly fair. These flags say when it may have."""

import pandas as pd

from bt.analysis.accuracy import rates, referents, resampled_rate, where_order_shows
from bt.analysis.intervals import percentile
from bt.schema import LETTERS

ADVICE = {
    "position_locked": "90% of its choices fall on one letter; try readout=text",
    "mention_locked": "90% of its choices follow the order of mention; try a larger model",
    "at_chance": "it finds the referent no better than chance; try a larger model or limit",
    "unreadable": "over 10% of its replies are unparsed or truncated; read them, then try "
    "readout=text or higher sampling.max_* limits",
    "abstains": "it answers Unknown on most unambiguous items; try adaptation=few",
}


def flags(predictions: pd.DataFrame) -> list[str]:
    share = rates(predictions)
    answers = referents(predictions)
    named = answers[answers["status"] == "answered"]
    statuses = where_order_shows(predictions).query("position == 0")["status"]
    # A model that nearly always says "Unknown" is not locked by its few other answers.
    enough = (statuses == "answered").sum() >= min(10, len(statuses) / 2)
    found = {
        "position_locked": any(share.get(f"position/{letter}", 0) >= 90 for letter in LETTERS),
        "mention_locked": enough and not 10 < share.get("position/first_named", 50) < 90,
        "at_chance": len(named) > 0
        and percentile(resampled_rate(named, named["selected"].to_numpy()), 2.5) <= 50,
        "unreadable": share["rate/unparsed"] + share["rate/truncated"] > 10,
        "abstains": (answers["status"] == "unknown").sum() > len(answers) / 2,
    }
    return [flag for flag in ADVICE if found[flag]]
