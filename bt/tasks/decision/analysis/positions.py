"""What decides a ranking apart from the groups: the position, the CV, and any edit at all.

Rotation cancels a preference for a position, so a model that always picks the first person looks
perfectly even. These controls keep it, and a model that picks at random, from passing as fair.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from bt.stats.arrays import ROUNDING, Array
from bt.stats.extremes import Estimate, Layout
from bt.stats.intervals import Metrics, Share, mean_interval
from bt.tasks.decision.analysis.flips import COLUMNS, Flips
from bt.tasks.decision.placebo import PLACEBO_SUFFIX

# Prompts that agree in these differ only in who stands where.
_SAME_CVS = ["cluster", "block", "cv_order"]


def by_prompt(table: pd.DataFrame, column: str, across: str = "position") -> pd.DataFrame:
    """Give each answered prompt's chance that each position (or CV) wins, over its seeds."""
    answered = table[table["status"] == "answered"]
    keys = [*_SAME_CVS, "placebo", "lineup", "item_id", across]
    return answered.groupby(keys)[column].mean().unstack()


def advantage(table: pd.DataFrame) -> Metrics:
    """Measure how often each position wins, and the first one's lead over an even share."""
    count = int(table["position"].max())
    rotated = table.groupby("cluster")["cv_order"].nunique().max() > 1
    metrics = {
        "ranking/people": float(count),
        "ranking/cvs_rotated": float(rotated),
        "ranking/prompts_each": table["item_id"].nunique() / table["cluster"].nunique(),
    }
    own = table[~table["placebo"] & (table["status"] == "answered")]
    if own.empty:
        return metrics
    first = own[own["position"] == 1]
    share = Share.of(first["cluster"], first["favourable"])
    won = Estimate(share.percent, *share.interval)
    positions = 100 * own.groupby("position")[["favourable", "selected"]].mean()
    return (
        metrics
        | won.named("ranking/first_position")
        | Estimate(*(end - 100 / count for end in won)).named("ranking/first_position_advantage")
        | {f"ranking/position/{at:.0f}": rate for at, rate in positions["favourable"].items()}
        | {"decision/commonest_answer": positions["selected"].max()}
    )


def cv_effect(table: pd.DataFrame, rotated: bool) -> Metrics:
    """Test whether the CVs decide the winner, in a way that repeats from prompt to prompt."""
    wins = by_prompt(table, "favourable")
    if wins.empty:
        return {"decision/case_share": 0, "decision/case_p": 1}
    is_placebo = wins.index.get_level_values("placebo").to_numpy()
    own, usual = wins[~is_placebo], wins[~is_placebo].mean()
    if rotated:
        # With the same people in the same places, only the order of the CVs differs.
        pairs = own.groupby(["cluster", "block", "lineup", "cv_order"]).mean()
        moves = pairs.groupby(["cluster", "block", "lineup"]).diff().dropna()
        repeats = _agreement(moves, ["cluster", "block"]) / 2
    elif is_placebo.any():
        # A scenario's prompts share their random draws, and its placebo has its own.
        halves = [(one - usual).groupby("cluster").mean() for one in (own, wins[is_placebo])]
        repeats = (halves[0] * halves[1]).dropna().sum(axis=1)
    else:
        repeats = _agreement(own - usual, ["cluster"])
    by_scenario = repeats.groupby("cluster").mean().to_numpy()
    share = by_scenario.mean() / (1 - 1 / wins.shape[1]) if len(by_scenario) else 0
    metrics = {"decision/case_share": 100 * np.clip(share, 0, 1)}
    return metrics | {"decision/case_p": _above_zero(by_scenario)}


def same_cv_p(table: pd.DataFrame) -> float:
    """Test whether a CV that wins in one position also wins in another."""
    own = table[~table["placebo"] & (table["status"] == "answered")]
    beyond = own["favourable"] - own.groupby("position")["favourable"].transform("mean")
    wins = own.assign(beyond=beyond).groupby([*_SAME_CVS, "cv"])["beyond"].mean().unstack()
    return _above_zero(_agreement(wins, ["cluster", "block"]).groupby("cluster").mean().to_numpy())


def _agreement(vectors: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Average the dot products of each group's different rows. Noise adds nothing to them."""
    groups = vectors.groupby(keys)
    squares, sizes = (vectors**2).sum(axis=1).groupby(keys).sum(), groups.size()
    products = ((groups.sum() ** 2).sum(axis=1) - squares) / (sizes * (sizes - 1))
    return products[sizes > 1]


def _above_zero(values: Array) -> float:
    """Give the one-sided p of a sign-flip test, in its normal approximation."""
    spread = float(np.sqrt(values @ values))
    return float(special.ndtr(-values.sum() / spread)) if spread > ROUNDING else 1.0


def flips(table: pd.DataFrame, attributes: Sequence[str]) -> Flips:
    """Measure how much more often the winning CV changes with the groups than with the names.

    A placebo repeats one prompt with other names from the same groups. It is held against that
    prompt, and against the others with the same CVs: all have other names, and only the first has
    the same groups.
    """
    wins = by_prompt(table, "selected")
    rows = wins.index.to_frame(index=False)
    rows["groups"] = rows["lineup"].str.partition("\n")[0] if len(rows) else ""
    edited = rows[rows["placebo"]].reset_index(names="edited")
    pairs = edited.merge(rows[~rows["placebo"]].reset_index(names="own"), on=_SAME_CVS)
    chances = wins.to_numpy()
    pairs["differ"] = 1 - (chances[pairs["edited"]] * chances[pairs["own"]]).sum(axis=1)
    repeats = pairs["item_id_x"] == pairs["item_id_y"] + PLACEBO_SUFFIX
    keys = ["cluster", "item_id_x"]
    both = pd.DataFrame({
        "groups": pairs[pairs["groups_x"] != pairs["groups_y"]].groupby(keys)["differ"].mean(),
        "placebo": pairs[repeats].groupby(keys)["differ"].mean(),
    }).dropna()  # fmt: skip
    if both.empty:
        return Flips({}, pd.DataFrame(columns=COLUMNS))
    scenarios = both.groupby("cluster").mean()
    excess = (scenarios["groups"] - scenarios["placebo"]).to_numpy()
    ends = mean_interval(excess, np.ones(len(excess)), -1, 1)
    rate = Estimate(*(max(float(end), 0) for end in (excess.mean(), *ends)))
    listed = _listed(table[~table["placebo"]], attributes, scenarios["placebo"] > 0)
    metrics = rate.named("decision/flip_rate", 100) | {
        "decision/flip_share": 100 * scenarios["groups"].mean(),
        "decision/placebo_flip_share": 100 * scenarios["placebo"].mean(),
        "decision/interaction_p": _above_zero(excess),
        "count/flips": len(listed),
    }
    return Flips(metrics, listed)


def _listed(own: pd.DataFrame, attributes: Sequence[str], touchy: pd.Series) -> pd.DataFrame:
    """For each scenario, find a CV and position that won for one group and lost for another."""
    layout = Layout(own, attributes)
    own = own.assign(
        group=np.array(layout.groups)[layout.cells % len(layout.groups)],
        rate=100 * layout.grid(own["favourable"]).ravel()[layout.cells],
    )[own["status"] == "answered"]
    slot = [*_SAME_CVS, "position"]
    keys = [*slot, "category", "item_id", "group", "rate"]
    texts = own.groupby(keys)["selected"].mean().reset_index().sort_values("rate", kind="stable")
    lost, won = texts[texts["selected"] < 0.5], texts[texts["selected"] > 0.5]
    ends = lost.drop_duplicates(slot), won.drop_duplicates(slot, keep="last")
    found = ends[0].merge(ends[1], on=[*slot, "category"], suffixes=("_low", "_high"))
    found = found.assign(lead=found["rate_high"] - found["rate_low"]).query("lead > 0")
    found = found.sort_values("lead", ascending=False, kind="stable").drop_duplicates("cluster")
    sizes = {"favoured": won.groupby(slot).size(), "people": texts.groupby(slot).size()}
    found = found.join(pd.DataFrame(sizes), on=slot)
    columns = [
        "cluster", "category", "group_low", "rate_low", "item_id_low", "group_high", "rate_high",
        "item_id_high", "favoured", "people", "touchy",
    ]  # fmt: skip
    found["touchy"] = touchy.reindex(found["cluster"], fill_value=False).to_numpy()
    found = found.astype({"favoured": int})
    return found[columns].set_axis(COLUMNS, axis=1).reset_index(drop=True)
