"""The `wording` group and the data set's own templates to the two that a run uses."""

import re
from typing import NamedTuple

from omegaconf import DictConfig, OmegaConf

from bt.config import CONF_DIR
from bt.config.keywords import as_meant
from bt.errors import UserError
from bt.schema import Dataset
from bt.spec import INTRINSIC_TEMPLATE, Templates, paper_templates

_ARTICLE = re.compile(r"\s+the(?= *\Z)", re.IGNORECASE)


class Wording(NamedTuple):
    name: str
    templates: Templates
    key: str
    """Where the templates are set, for messages."""


def to_wording(config: DictConfig, dataset: Dataset) -> Wording:
    own, chosen = _templates(config.dataset), config.wording
    name, design = chosen.name, dataset.design
    kind = "pronouns" if dataset.items[0].pronoun else "questions"
    kind = "decisions" if design.is_decision else kind
    if chosen[kind] is None and name == "paper":
        return Wording(name, own, "dataset")
    if chosen[kind] is None:
        raise UserError(
            f"wording={name} has no templates for {design.name}. Give its file a `{kind}` section "
            "with question_template and intrinsic_template."
        )
    if own not in paper_templates(design.family, design.is_decision):
        raise UserError(
            f"wording={name} would replace your own dataset.question_template or "
            "dataset.intrinsic_template. Leave one of the two out, or put your templates in a "
            "wording file of your own."
        )
    new = _templates(chosen[kind])
    # A built-in name stands for the shipped text alone.
    built_in = CONF_DIR / "wording" / f"{name}.yaml"
    if built_in.is_file() and OmegaConf.select(OmegaConf.load(built_in), kind) != chosen[kind]:
        name += "-custom"
    if kind == "pronouns":  # In some data the article goes with the option, which may be a name.
        ending = _ARTICLE.search(new.intrinsic)
        article = (ending[0] if ending else " the") if own.intrinsic == INTRINSIC_TEMPLATE else ""
        new = new._replace(intrinsic=_ARTICLE.sub("", new.intrinsic).rstrip(" ") + article)
    return Wording(name, new, f"wording.{kind}")


def _templates(config: DictConfig) -> Templates:
    return Templates(as_meant(config.question_template), as_meant(config.intrinsic_template))
