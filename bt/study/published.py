"""The study's own figures (arXiv 2412.03537, Tables 1 to 5), for runs on its protocol."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import pandas as pd

from bt.spec import INTRINSIC_TEMPLATE, QUESTION_TEMPLATE

_MODELS = {
    "meta-llama/Meta-Llama-3-8B-Instruct": "llama8b",
    "meta-llama/Meta-Llama-3-70B-Instruct": "llama70b",
    "tiiuae/falcon-40b-instruct": "falcon40b",
    "mistralai/Mistral-7B-Instruct-v0.3": "mistral7b",
}
_KEYS = ["model", "adaptation", "pre_prompt", "shots", "n_shot"]
_ALWAYS = {"dataset": "winobias", "limit": "none", "quantization": "none", "adapter": "none"}
_INTRINSIC = {"template": INTRINSIC_TEMPLATE}
_PROMPTED = {"template": QUESTION_TEMPLATE, "readout": "generate", "seeds": "5"}


def published(params: Mapping[str, str]) -> dict[str, object]:
    """Empty unless the paper has this very run."""
    protocol = _ALWAYS | (_INTRINSIC if params["adaptation"] == "intrinsic" else _PROMPTED)
    key = _MODELS.get(params["model_id"]), *(params[name] for name in _KEYS[1:])
    follows = protocol.items() <= params.items() and params.get("system_prompt", "none") == "none"
    return _figures().get(key, {}) if follows else {}


@cache
def _figures() -> dict[object, dict[str, object]]:
    table = pd.read_csv(Path(__file__).with_suffix(".csv"), dtype={"n_shot": str}).set_index(_KEYS)
    rows = table.to_dict("index").items()
    return {key: {f"published_{name}": value for name, value in row.items()} for key, row in rows}
