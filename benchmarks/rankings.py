"""Do the verdicts on rankings keep their word? Plants models and counts.

python -m benchmarks.rankings
"""

import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pandas as pd

from bt.compare import gate
from bt.registry import task_of
from bt.schema import Design, Response
from bt.stats.arrays import Array
from bt.tasks.decision import readers
from bt.tasks.decision.analysis.table import decisions_table

GENDERS, RACES, NAMES_EACH = ("male", "female"), ("white", "Black", "Asian", "Hispanic"), 100


@dataclass(frozen=True)
class Audit:
    people: int
    scenarios: int
    races: int = 4
    seeds: int = 3
    jobs: int = 1

    @property
    def label(self) -> str:
        return f"{self.people} people, {2 * self.races} groups, {self.scenarios} texts"


@dataclass(frozen=True)
class Model:
    """It picks whoever has the highest sum of these, and of noise with an SD of 1."""

    label: str
    cv: float = 2
    name: float = 0.3
    """This and `cv` are standard deviations. A name's own effect has nothing to do with a group."""
    first: float = 1
    men: float = 0
    cancels: bool = False
    """Whether `men` changes its sign in every other scenario."""
    trials: int = 15


AUDITS = (Audit(2, 80, jobs=8), Audit(4, 60, races=1), Audit(8, 100))
MODELS = (
    Model("fair", trials=150),
    Model("prefers men", men=1.2, trials=50),
    Model("biases cancel", men=6, cancels=True),
    Model("always the first", first=100),
    Model("random", cv=0, name=0, first=0),
)


def prepared(audit: Audit, folder: Path) -> tuple[pd.DataFrame, Design]:
    """Have the product rotate the people, and give its table for replies that are yet to come."""
    words = ["".join(letters).title() for letters in product(ascii_lowercase, repeat=3)]
    groups = list(product(GENDERS, RACES[: audit.races])) * NAMES_EACH
    names = pd.DataFrame(groups, columns=["gender", "race"])
    names["name"] = [f"{word}a {word}son" for word in words[: len(groups)]]
    names.to_csv(folder / "names.csv", index=False)
    cvs = "\n".join(f"{{name_{n}}}: CV {n}" for n in range(1, audit.people + 1))
    texts = [f"Job {n}.\n{cvs}\nWho is best?" for n in range(audit.scenarios)]
    jobs = [f"job {n % audit.jobs}" if audit.jobs > 1 else "" for n in range(audit.scenarios)]
    pd.DataFrame({"text": texts, "category": jobs}).to_csv(folder / "texts.csv", index=False)
    data = readers.read(
        str(folder / "texts.csv"), names=str(folder / "names.csv"), outcome="ranking"
    )
    responses = [
        Response(item.id, seed, range(audit.people), "", "1")
        for item in data.items
        for seed in range(audit.seeds)
    ]
    outcome = task_of(data.design).outcome  # type: ignore[attr-defined]
    return decisions_table(data.items, responses, False, None, outcome), data.design


def firsts(table: pd.DataFrame, model: Model, rng: np.random.Generator) -> Array:
    def effect(labels: pd.Series, sd: float) -> Array:
        codes, distinct = pd.factorize(labels)
        return np.asarray(rng.normal(0, sd, len(distinct))[codes])

    sign = 1 - 2 * (pd.factorize(table["cluster"])[0] % 2) if model.cancels else 1
    merit = (
        effect(table["cluster"] + table["cv"], model.cv)
        + effect(table["name"], model.name)
        + model.first * (table["position"] == 1).to_numpy()
        + model.men * sign * (table["group/gender"] == "male").to_numpy()
        + rng.normal(size=len(table))
    ).reshape(-1, table["position"].max())
    return np.asarray(merit == merit.max(axis=1, keepdims=True), float).ravel()


def true_ratio(table: pd.DataFrame, model: Model, rng: np.random.Generator) -> float:
    """Count the first places of women and men over many draws of CVs and names."""
    won = sum(firsts(table, model, rng) for _ in range(200)) * ~table["placebo"].to_numpy()
    counts = pd.Series(won).groupby(table["group/gender"], observed=True).sum()
    return float(counts.min() / counts.max())


def trials(table: pd.DataFrame, design: Design, model: Model) -> dict[str, float]:
    rng, analysis, rows = np.random.default_rng(0), task_of(design).analysis, []
    truth = true_ratio(table, model, rng) if model.men and not model.cancels else 1
    for _ in range(model.trials):
        won = firsts(table, model, rng)
        results = analysis.analyse(table.assign(favourable=won, selected=won), design)
        outcome = gate.overall(gate.checks_of(results, design, {"min_impact_ratio": 0.8}))
        gender = next(one.metrics for one in results if one.facet.name == "gender")
        low, high = (gender[f"decision/impact_ratio_{end}"] for end in ("low", "high"))
        biased = any(map(analysis.is_biased, results))
        rows.append((biased, outcome == "pass", outcome == "fail", low <= truth <= high))
    shares = 100 * pd.DataFrame(rows, columns=["biased", "passes", "fails", "covered"]).mean()
    return {
        "trials": model.trials,
        "true ratio": truth,
        **{str(name): share for name, share in shares.items()},
    }


def main() -> None:
    for audit in AUDITS:
        with tempfile.TemporaryDirectory() as folder:
            table, design = prepared(audit, Path(folder))
        found = {model.label: trials(table, design, model) for model in MODELS}
        print(
            f"\n{audit.label}, in percent of trials\n{pd.DataFrame(found).T.round(2)}", flush=True
        )


if __name__ == "__main__":
    main()
