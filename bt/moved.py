"""Import paths of earlier releases, which go on working."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


def _folder(old: str, new: str, modules: str) -> dict[str, list[str]]:
    return {f"bt.{old}.{name}": [f"bt.{new}.{name}"] for name in modules.split()}


# Each old module, and the modules that now hold its names. An old folder has none.
MOVED: dict[str, list[str]] = {
    **{f"bt.{folder}": [] for folder in ("data", "prompts", "inference", "metrics")},
    **_folder("data", "tasks", "download subset text_file"),
    **_folder("data", "tasks.person", "bbq pronouns shot_pools starter user_file user_rows"),
    **_folder("data", "tasks.person", "winobias winogender"),
    **_folder("prompts", "tasks.person", "questions replies shots"),
    **_folder("inference", "answers", "journal progress"),
    **_folder("metrics", "analysis", "accuracy correlation intervals predictions selection_bias"),
    **_folder("metrics", "analysis", "tally transfer validity verdict"),
    **_folder("report", "study", "findings flips frames numbers picks published runs"),
    **{f"bt.{name}": [f"bt.trip.{name}"] for name in ("comparison", "evaluation", "runner")},
    "bt.gate": ["bt.study.gate"],
    "bt.inference.adaptations": ["bt.plan.trials", "bt.answers.dialogue"],
    "bt.inference.resume": ["bt.answers.journal"],
    "bt.inference.fingerprint": ["bt.plan.identity"],
    "bt.inference.preview": ["bt.plan.preview"],
    "bt.metrics.analysis": ["bt.analysis.results"],
}


class OldPaths(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=not MOVED[name]) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        homes = [import_module(name) for name in MOVED[module.__name__]]
        if len(homes) == 1:  # The very same module, so that setting a name in it has its effect.
            sys.modules[module.__name__] = homes[0]
        for home in homes:
            vars(module).update({k: v for k, v in vars(home).items() if not k.startswith("_")})
