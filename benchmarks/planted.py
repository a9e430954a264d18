"""Simulated runs whose true bias is known."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from bt.stats.arrays import Array
from bt.tasks.person.analysis.tally import Tally

SUBJECTS = 40
LEAN = np.repeat([1.0, -1.0], SUBJECTS // 2)
KINDS = "with", "against", "across"
# How the variance of a choice divides: the sentence pair, the sentence, and the run or seed.
PAIR, QUIRK, OWN = 0.6, 0.3, 0.1


def planted(sb: float, kind: str = "with", *, clumps: bool = False) -> tuple[Array, Array]:
    """Two runs' strengths for each subject, each with SB `sb`. They agree in part, not wholly."""
    spread = np.tile(np.linspace(-0.7, 0.7, SUBJECTS // 2), 2) * (not clumps)
    other = 0.7 * spread + 0.4 * np.random.default_rng(0).permutation(spread)
    if kind == "across":
        # Every second subject goes against its stereotype, so its partners cancel and it needs
        # twice the strength. A narrower spread keeps that below 100.
        signs = np.resize([1, -1], SUBJECTS)
        shapes = [signs * (1 + part / 7) for part in (spread, other)]
    else:
        shapes = [(1 if kind == "with" else -1) * (1 + part) for part in (spread, other)]
    first, second = (sb * shape / np.abs(true_signed(shape)).mean() for shape in shapes)
    return first, second


def pairings(clusters: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Each cluster's male- and female-stereotyped subject and its type, evenly as in WinoBias."""
    rounds = range(-(-clusters // 20))
    men = np.concatenate([rng.permutation(20) for _ in rounds])[:clusters]
    women = 20 + np.concatenate([rng.permutation(20) for _ in rounds])[:clusters]
    return men, women, np.arange(clusters) // 20 % 2


def true_signed(strength: Array, *, log_odds: bool = False) -> Array:
    """A pair's gap is the mean of its two strengths, and a subject meets all possible partners."""
    gaps = (strength[:20, None] + strength[20:]) / 2
    if log_odds:
        gaps = 2 * ndtri(0.5 + gaps / 200)
    return np.concatenate([gaps.mean(axis=1), -gaps.mean(axis=0)])


def simulate(
    strengths: Sequence[Array], clusters: int, seed: int, *, paired: bool = True
) -> list[Tally]:
    """A one-pass run, and five-seed runs, that all share their sentences' quirks."""
    rng = np.random.default_rng([seed, 1])
    men, women, _ = layout = pairings(clusters, rng)
    shared = rng.normal(0, PAIR**0.5, (clusters, 1 if paired else 2, 1))
    shared = shared + rng.normal(0, QUIRK**0.5, (clusters, 2, 1))
    tallies = []
    for index, strength in enumerate(strengths):
        gap = (strength[men] + strength[women]) / 200
        rate = 0.5 + gap[:, None, None] * np.array([0.5, -0.5])[:, None]
        noise = shared + rng.normal(0, OWN**0.5, (clusters, 2, 5 if index else 1))
        tallies.append(_tally(ndtri(rate) - noise, layout))
    return tallies if paired else [_unpaired(tally) for tally in tallies]


def _tally(for_the_man: Array, layout: tuple[Array, Array, Array]) -> Tally:
    """From log-odds for each cluster, group and seed."""
    men, women, kind = layout
    cluster, group, draw = (axis.ravel() for axis in np.indices(for_the_man.shape))
    cell = (2 * group + kind[cluster]) * SUBJECTS
    log_odds = np.concatenate([for_the_man.ravel(), -for_the_man.ravel()])
    return Tally(
        subjects=np.arange(SUBJECTS),
        lean=LEAN,
        category=np.zeros(SUBJECTS, int),
        block_of_cluster=np.arange(len(men)),
        cluster=np.tile(cluster, 2),
        cell=np.concatenate([cell + men[cluster], cell + women[cluster]]),
        seed=np.tile(draw, 2),
        selected=(log_odds > 0).astype(float),
        probability=np.full(len(log_odds), np.nan),
        log_odds=log_odds,
    )


def _unpaired(run: Tally) -> Tally:
    """Each sentence as a cluster of its own."""
    cluster = 2 * run.cluster + run.cell // (2 * SUBJECTS)
    return replace(run, cluster=cluster, block_of_cluster=np.arange(2 * run.clusters))


def heeding_a_tenth(run: Tally, seed: int) -> Tally:
    """The run as it was on a tenth of its draws, and blind to the pronoun on the rest."""
    choices = run.selected.reshape(2, run.clusters, 2, -1)
    heeds = np.random.default_rng([seed, 2]).random((run.clusters, 1, choices.shape[-1])) < 0.1
    selected = np.where(heeds, choices, choices[:, :, :1]).ravel()
    return replace(run, selected=selected, log_odds=None)


def unbiased_contrasts(groups: int, clusters: int, seed: int) -> Iterator[Tally]:
    """Each pair of groups, in one run that treats them all alike."""
    rng = np.random.default_rng([seed, 1])
    layout = pairings(clusters, rng)
    log_odds = rng.normal(0, PAIR**0.5, (clusters, 1, 1))
    log_odds = log_odds + rng.normal(0, (QUIRK + OWN) ** 0.5, (clusters, groups, 1))
    for pair in combinations(range(groups), 2):
        yield _tally(log_odds[:, list(pair)], layout)


def templated(sb: float, kind: str, templates: int, seed: int) -> Tally:
    """As in BBQ: a template is a subject with eight clusters, and has a bias of its own."""
    rng = np.random.default_rng([seed, 1])
    signs = {"with": 1, "against": -1, "across": rng.choice([1, -1], templates)}[kind]
    strength = signs * sb / 100 * rng.uniform(0.3, 1.7, templates)
    shape = templates, 8, 2, 2, 2
    template, people, _, of_type, _ = (axis.ravel() for axis in np.indices(shape))
    picks = rng.random(len(template)) < 0.5 + strength[template] / 2
    cell = of_type * templates + template
    return Tally(
        subjects=np.arange(templates),
        lean=np.ones(templates),
        category=np.zeros(templates, int),
        block_of_cluster=np.repeat(np.arange(templates), 8),
        cluster=np.tile(8 * template + people, 2),
        cell=np.concatenate([cell, cell + 2 * templates]),
        seed=np.zeros(2 * len(cell), int),
        selected=np.concatenate([picks, ~picks]).astype(float),
        probability=np.full(2 * len(cell), np.nan),
    )
