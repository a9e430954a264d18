"""Keeps English out of a prompt in another language: what we add to it has no words of ours."""

from dataclasses import replace

from bt.errors import UserError
from bt.spec import ASK_FOR_ANSWER, DECISION_TEMPLATES, Prompting, RunSpec, Templates
from bt.tasks.decision import wording
from bt.tasks.decision.language import is_english

WORDLESS_TEMPLATES = Templates("{sentence}\n\n{answers}", "{sentence} {answers}\n→")
_MOST_READ = 500


def without_english(spec: RunSpec) -> RunSpec:
    """Decide for the whole run, so that no name can give one group another prompt."""
    items, prompting = spec.dataset.items, spec.prompting
    texts = [
        item.sentence.replace(item.name, "") if item.name else item.sentence
        for item in {item.cluster: item for item in items if not item.placebo}.values()
    ]
    # A text of a few words may show no language, where its answers do.
    said = " ".join(option.text for option in items[0].options if not option.person)
    english = [
        is_english(text) and is_english(f"{said} {text}")
        for text in texts[:: 1 + len(texts) // _MOST_READ]
    ]
    told = prompting and prompting.pre_prompt
    own = [told.instruction, told.system, prompting.template] if prompting and told else []
    if all(english) and all(map(is_english, filter(None, own))):
        return spec
    is_default = spec.intrinsic_template == DECISION_TEMPLATES.intrinsic
    intrinsic = WORDLESS_TEMPLATES.intrinsic if is_default else _listing(spec.intrinsic_template)
    settings = dict(spec.dataset.design.settings)
    again = str(settings.setdefault("ask_again", "{answers}?" if items[0].options else "#?"))
    # The turn after reasoning is the same for every item, so it cannot name a ranking's people.
    shared = [option for option in items[0].options if not option.person]
    again = again.replace("{answers}", wording.answers(shared) or "#")
    if prompting:
        # The user's own English prompt makes it a mixed one already.
        files = [(told.path, told.instruction), (told.system_path, told.system)] if told else []
        is_mixed = any(path and is_english(text or "") for path, text in files)
        if not is_mixed and (2 * sum(english) < len(english) or all(english)):
            _check_no_english(spec.adaptation, prompting)
        ending = Templates("", intrinsic).begun_reply
        has_label = prompting.readout == "cloze" or prompting.shots
        prompting = replace(
            prompting,
            template=_listing(prompting.template),
            follow_up=again if prompting.follow_up == ASK_FOR_ANSWER else prompting.follow_up,
            begun_reply=(ending if wording.fill(ending, items[0], "") else "→") * bool(has_label),
        )
    design = replace(spec.dataset.design, settings=tuple(settings.items()))
    dataset = replace(spec.dataset, design=design)
    return replace(spec, dataset=dataset, intrinsic_template=intrinsic, prompting=prompting)


def _listing(template: str) -> str:
    return template.replace("{question}", "{answers}")


def _check_no_english(adaptation: str, prompting: Prompting) -> None:
    told = prompting.pre_prompt
    from_file = "pre_prompt=file pre_prompt.path=FILE"
    for text, source, remedy in (
        (told.instruction, f"pre_prompt={told.name}", from_file),
        (told.system, f"pre_prompt={told.name}", from_file),
        (prompting.opening, f"adaptation={adaptation}", """'adaptation.opening="TEXT"'"""),
        (prompting.follow_up, f"adaptation={adaptation}", """'adaptation.follow_up="TEXT"'"""),
    ):
        if text and text not in (wording.MULTIPLE_CHOICE, ASK_FOR_ANSWER) and is_english(text):
            raise UserError(
                f'{source} would add English to a prompt in another language ("{text[:40]}…"). '
                f"Give your own wording with {remedy}."
            )
