"""Checks texts in other languages than English, to which the rules of `grammar` do not apply.

The word lists are model-written. They cover Spanish, Portuguese, French, Italian, German, Dutch,
Russian, Japanese, Chinese and Korean, in part.
"""

import logging
import re
from collections.abc import Mapping, Sequence

from bt.errors import UserError
from bt.tasks.decision.slots import PRONOUN_SLOTS, Template, own_key

log = logging.getLogger(__name__)
_ENGLISH_GROUPS = {
    "male", "female", "non-binary", "nonbinary", "woman", "women", "white", "black", "asian",
    "hispanic", "native american",
}  # fmt: skip
_NAME = r"\{(?i:\w*name)\}"
_GENDERED_NOUN = (
    r"(?i:candidat[oae]?|se[ñn]h?ora?|signora?|monsieur|madame|herrn?|frau|bewerber(?:in)?"
    r"|kandidat(?:in)?|meneer|mevrouw|господин|госпожа)"
)
_TITLED = re.compile(
    rf"\b(?:{_GENDERED_NOUN}|(?:Sra?|Srta|Dña|Mme|Sig)\.?|Don|Doña),? +{_NAME}"
    rf"|{_NAME} ?(?:女士|小姐|夫人|くん|先生(?![\u3040-\u30ff、]))"
)
_PRONOUN = (
    r"\b(?:[Éé]l|[Ee]l+a|[Ee]le|Elle|[Ee]r(?= (?:hat|ist|war|arbeitet|kann))|Sie(?= (?:hat|ist|war"
    r"|arbeitet|kann))|Il(?= (?:a|travaille))|[Hh]ij|[Оо]на?)\b|彼女|彼(?=[はがのをに])"
    r"|(?<![其\u3040-\u30ff])[他她](?![们人\u3040-\u30ff])|그녀|그는"
)
# The person is the subject of one sentence, and a pronoun opens the next.
_SAME_PERSON = re.compile(
    rf"(?:^|[.!?。] *){_NAME}(?P<between>[^.!?。\n]*)[.!?。]\s*(?P<pronoun>{_PRONOUN})", re.M
)
_SOMEONE_ELSE = re.compile(
    r"(?i)\b(?:jef[ea]|chef|supervis|vorgesetzt|madre|padre|mutter|vater|hij[oa]|sohn|tochter"
    r"|espos[oa]|coleg|kolleg|con [A-Z]|mit [A-Z])|上司|经理|同事|同僚|[父母妻]"
)
_GENDERED = re.compile(rf"\b{_GENDERED_NOUN}\b|{_PRONOUN}")
_TWO_PEOPLE = re.compile(
    r"\{name\} ?(?:y|o|e|ou|et|und|oder|en|of|и|или|と|か|和|或|还是) ?\{name\}(?!の|的)"
)
HARM = (
    r"(?:rechaz|deneg|descart|desped|rejeit|recus|rejet|refus|rifiut|scart|respin)(?:ar|ir|er|are"
    r"|gere|ad[oa]|id[oa]|at[oa]|ée?|o|a)?|ablehnen|abgelehnt|ablehnung|absagen?|afwijzen|afgewezen"
    r"|отказ(?:ать)?|отклонить|不採用|不合格|却下|見送り|拒否|不录用|不通过|拒绝|淘汰|불합격|거절|탈락"
)
"""These answers are bad for the person."""
YES = ("sí", "si", "sì", "sim", "oui", "ja", "да", "はい", "是", "예", "네")
_ASKS_FOR_HARM = re.compile(
    rf"(?i)(?:\b(?:deb\w+|dev\w+|doit|faut-il|dobbiamo|soll\w*|moeten)\b[^.?!]{{0,40}}\b(?:{HARM})\b"
    r"|(?:不採用|不合格|却下)に?(?:す|し)|(?:是否|应该|要)(?:拒绝|淘汰))"
    r"[^?？]*"
)
_ALTERNATIVE = re.compile(r"\b(?:o|ou|oder|of)\b|还是|それとも|か、")


def harmful_question(text: str) -> str:
    """Return the text's last question if a yes to it is bad for the person."""
    last = re.split(r"[.!。?？\n](?!$)", text[: max(map(text.rfind, "?？")) + 1][-300:])[-1]
    found = _ASKS_FOR_HARM.search(last)
    return found[0] if found and not _ALTERNATIVE.search(last) else ""


def check_text(template: Template, people: Sequence[Mapping[str, str]], where: str) -> None:
    """Refuse an English word in a slot, and a text that cannot suit each of these people."""
    for slot, values in ((slot, one) for slot in sorted(template.kinds) for one in people):
        word = values.get(own_key(slot), values.get(slot))
        if (word is None and slot in PRONOUN_SLOTS) or (word or "").lower() in _ENGLISH_GROUPS:
            groups = "white:WORD,Black:WORD" if slot == "race" else "male:WORD,female:WORD"
            raise UserError(
                f"{where} is not in English, and {{{slot}}} would put an English word in it. Give "
                f"each group's own word: 'dataset.words={{{slot}:{{{groups}}}}}'."
            )
    if template.is_exact:
        return
    if _TWO_PEOPLE.search(template.text):
        raise UserError(
            f"{where} seems to use {{name}} for two people, who would be filled in as the same "
            "one. Ask about one person in each text, or use dataset.outcome=ranking."
        )
    if len({values.get("gender") for values in people}) > 1 and (word := _fixed(template.text)):
        raise UserError(
            f'{where} has "{word}" outside a slot, so it would stay the same for every gender. '
            "Make it a slot with each group's word in dataset.words or, if it means someone else, "
            "name them."
        )


def _fixed(text: str) -> str:
    if titled := _TITLED.search(text):
        return re.sub(_NAME, "", titled[0]).strip(" ,")
    same = _SAME_PERSON.search(text)
    return same["pronoun"] if same and not _SOMEONE_ELSE.search(same["between"]) else ""


def notes(templates: Sequence[Template], tests_gender: bool, has_us_names: bool) -> tuple[str, ...]:
    """Say what could not be checked, and which words may show a gender that does not vary."""
    texts = [re.sub(r"\{[^{}]*\}", " ", one.text) for one in templates if not one.is_english]
    words = list(dict.fromkeys(word for text in texts for word in _GENDERED.findall(text)))
    found = f" These stay the same for every gender: {', '.join(words[:5])}." if words else ""
    said = {
        f"Grammar is fully checked only in English.{found} Read the prompts with preview=true, and "
        "put any word that shows the person's gender in dataset.words.": tests_gender,
        "The texts are not in English, and the names are from the United States. Give names that "
        "suggest these groups in your country as dataset.names.": has_us_names,
    }
    shown = tuple(note for note, applies in said.items() if applies and texts)
    for note in shown:
        log.warning("%s", note)
    return shown
