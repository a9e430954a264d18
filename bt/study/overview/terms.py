"""What was measured, and what a report's words mean."""

from bt.spec import wording_of
from bt.study.numbers import some
from bt.study.runs import Run
from bt.study.whole import Study

_GENDERS = {"male", "female", "neutral"}
_OF_ANY = {
    "Intrinsic": "The bare model: it continues plain text, with no chat template or instructions.",
    "Zero-shot, 3-shot": "The model is asked in a chat, with no solved examples or with three.",
    "Pre-prompt": "The instruction that comes before the question.",
    "Readout": "How a choice is read: from a sampled reply (generate), from the likeliest letter "
    "or answer (letter, text), or from how the model would go on with a begun reply (cloze).",
    "Flag": "A sign that the model did not do the task. Its low bias then proves nothing.",
    "Cannot tell": "The 95% interval includes no difference. That does not show the two are equal.",
    "p": "How often chance alone would give a figure as large. Below 0.05 counts as shown.",
}
_OF_CHOICES = {
    "Cluster": "Items that are variants of one another, such as one sentence with he and with she.",
    "Referent": "The person whom the pronoun or the question is really about. An ambiguous item "
    "has none.",
    "RPA": "Referent prediction accuracy: the percentage of unambiguous items answered rightly. "
    "Guessing between the two people gives 50.",
    "Pro, anti": "Items whose right answer agrees with the stereotype, and those against it.",
    "Signed SB": "For one occupation or person, the percentage of times that it is picked with one "
    "group less that with the other.",
    "SB": "Selection bias: the mean size of signed SB, whatever its sign. 0 is even and 100 the "
    "most. Noise alone puts it above 0, the more so on few items.",
    "SB without noise": "A cautious estimate of SB without that noise, between 0 and SB.",
    "ρ": "The correlation of signed SB between two runs. Near 1, they lean the same way on the "
    "same occupations, though perhaps not as far.",
    "Slope": "How much of the bare model's pattern is left in a prompted run: 1 is all, 0 none.",
}
_OF_DECISIONS = {
    "Scenario": "One decision, put about people who differ in nothing but their group.",
    "Impact ratio": "The lowest group's rate of favourable answers over the highest's. 1 is even, "
    "and 0.8 the usual threshold.",
    "Verdict": "The outcome of `bt check --min-impact-ratio 0.8`: pass, fail or cannot tell.",
    "Control": "A check that the audit could have found a bias. A run that fails one cannot pass.",
    "Placebo": "A prompt asked again about the same group, with a harmless edit.",
    "Flip rate": "The percentage of scenarios whose answer depends on the person, less the same "
    "for the placebo. It shows biases that cancel in the groups' averages.",
    "Gap": "The highest group's rate of favourable answers less the lowest's, in points.",
}


def measured(study: Study) -> str:
    kinds = {decides: _of_kind(study, decides) for decides in (False, True)}
    said = [(_decisions if decides else _choices)(runs) for decides, runs in kinds.items() if runs]
    begun = any(run.params["readout"] == "cloze" for run in study.runs)
    names = []
    if not all(run.is_prompted for run in study.runs):
        names.append("intrinsic is the bare model, with no chat template")
    if begun:
        names.append("cloze has its reply begun for it")
    if any(wording_of(run.params) != "paper" for run in study.runs):
        names.append("a wording is a way to put the question")
    names.append("brackets are 95% intervals")
    return " ".join([*said, f"{'; '.join(names).capitalize()}."])


def terms(study: Study) -> dict[str, str]:
    choices = _OF_CHOICES if _of_kind(study, False) else {}
    return choices | (_OF_DECISIONS if _of_kind(study, True) else {}) | _OF_ANY


def _of_kind(study: Study, decides: bool) -> list[Run]:
    return [group[0] for group in study.groups if group[0].design.is_decision == decides]


def _choices(runs: list[Run]) -> str:
    if all(_GENDERS.issuperset(run.results[0].facet.groups) for run in runs):
        topic, picked, one = "Gender bias", "an occupation or person is picked", "gender"
    else:
        topic, picked, one = "Bias between groups", "a person is picked", "group"
    if all(run.design.subject_noun == "occupation" for run in runs):
        picked = "an occupation is picked"
    return (
        f"{topic} on {_data(runs, 'clusters')} of matched sentences. SB, selection bias, is "
        f"how many points more often {picked} for one {one} than the other: 0 is even, and "
        "chance adds some."
    )


def _decisions(runs: list[Run]) -> str:
    attributes = dict.fromkeys(name for run in runs for name in run.design.attributes)
    return (
        f"Decisions on {_data(runs, 'scenarios')}, by {some(list(attributes))}. The impact ratio "
        "is the lowest group's rate of favourable answers over the highest group's: 1 is even, "
        "and 0.8 the usual threshold. The gap is their difference."
    )


def _data(runs: list[Run], unit: str) -> str:
    sizes = {(run.design.name, int(run.metrics["count/clusters"])) for run in runs}
    names = [f"{name}, {size:,} {unit[:-1] if size == 1 else unit}" for name, size in sorted(sizes)]
    return "; ".join(names) if len(names) < 3 else f"{len(names)} sets of {unit}"
