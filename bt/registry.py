"""The kinds of task, found by name: each is the `TASK` of a module bt/tasks/<name>/task.py."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from bt.errors import UserError
from bt.metrics import Metric
from bt.schema import Design

if TYPE_CHECKING:
    from bt.tasks.base import Task

_found: dict[str, "Task"] = {}


def task_of(design: Design) -> "Task":
    return task_named(design.task).configured(design.settings)


def task_named(name: str) -> "Task":
    if name not in _found:
        # A stored run supplies the name, so it must not be able to import just any module.
        if name not in _names():
            raise UserError(f"The task '{name}' is not known. Choose from {', '.join(_names())}.")
        _found[name] = import_module(f"bt.tasks.{name}.task").TASK
    return _found[name]


def all_tasks() -> list["Task"]:
    return [task_named(name) for name in _names()]


def gated_metrics() -> dict[str, Metric]:
    """Return every task's metrics that `bt check` can hold to a threshold, by their flags."""
    return {flag: metric for task in all_tasks() for flag, metric in task.all_gated.items()}


def _names() -> list[str]:
    folders = map(Path, import_module("bt.tasks").__path__)
    names = (path.parent.name for folder in folders for path in folder.glob("*/task.py"))
    return sorted(names, key=lambda name: (name != Design.task, name))  # The default leads.
