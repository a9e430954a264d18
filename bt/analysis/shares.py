"""Percentages of a run's responses, kept block by block so that two runs can be paired."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bt.analysis.accuracy import referents
from bt.analysis.evenness import UNANSWERED
from bt.analysis.tally import Array

ACCURACY, REFUSALS, FAVOURABLE = "rpa/mean", "rate/unanswered", "decision/favourable"


class Share(NamedTuple):
    hits: Array
    responses: Array

    @classmethod
    def of(cls, blocks: pd.Series, hits: pd.Series) -> "Share":
        block, _ = pd.factorize(blocks, sort=True)
        return cls(np.bincount(block, hits.to_numpy(float)), np.bincount(block))

    @property
    def percent(self) -> float:
        return float(100 * self.hits.sum() / self.responses.sum())


def of_choices(predictions: pd.DataFrame) -> dict[str, Share]:
    answers = referents(predictions[["block", "selected", "is_answer", "ambiguous"]])
    responses = predictions[["block", "status"]][predictions["position"] == 0]
    accuracy = {ACCURACY: Share.of(answers["block"], answers["selected"])} if len(answers) else {}
    return accuracy | {REFUSALS: Share.of(responses["block"], responses["status"].isin(UNANSWERED))}


def of_decisions(table: pd.DataFrame) -> dict[str, Share]:
    """A decision has no right answer. How often it is favourable shows what else has changed."""
    blocks = table[drawn_by(table)]
    return {
        FAVOURABLE: Share.of(blocks, table["favourable"]),
        REFUSALS: Share.of(blocks, table["status"] != "answered"),
    }


def drawn_by(table: pd.DataFrame) -> str:
    """The column of scenarios or, where one scenario meets many names, of the sets of names."""
    return "cluster" if table["cluster"].nunique() > 1 else "block"
