"""What can be asked for by name. Entries are `module:name`, so that nothing is imported until it is used."""

from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from copyrisk.errors import InputError


@dataclass(frozen=True)
class Student:
    """A network that a recipe can be told to train."""

    description: str
    build: str | None = None  # makes the network, unless the recipe does
    recipe: str | None = None  # the only recipe that trains it, if there is just one
    check: str | None = None  # called with the student's full name, and raises `InputError` if it cannot be used


@dataclass(frozen=True)
class Kind:
    """A kind of answer. `docs/architecture.md` says how to add one."""

    task: str  # a `tasks.base.Task`
    page: str = "copyrisk.reports.page:Page"
    recipes: dict[str, str] = field(default_factory=dict)  # each an `attacks.recipe.Recipe`
    students: dict[str, Student] = field(default_factory=dict)


def _transfer(folder: str, name: str, recipe: str) -> Kind:
    """A kind that is copied by transfer learning. The classes of its task and its page begin with `name`."""
    return Kind(
        f"copyrisk.tasks.{folder}.task:{name}Task",
        f"copyrisk.tasks.{folder}.page:{name}Page",
        {"fast": f"copyrisk.tasks.transfer.attack.fast:{recipe}"},
        {"random": RANDOM},
    )


RANDOM = Student("any kind but pictures: the fast recipe with random queries", recipe="fast")

# An audit sends its first query as the first kind here would. Of the kinds that recognise the answer, the last wins.
KINDS: dict[str, Kind] = {
    "image": Kind(
        "copyrisk.tasks.image.task:ImageTask",
        "copyrisk.tasks.image.page:ImagePage",
        {"fast": "copyrisk.tasks.image.attack.fast:FastRecipe"},
        {
            "unet": Student("a linear filter plus a small pretrained network that sees small windows", recipe="fast"),
            "tone": Student("a network for each pixel, steered by statistics of the whole picture", recipe="fast"),
            "style": Student("a U-Net that normalises its features over the whole picture", recipe="fast"),
            "same": Student("the target's architecture, freshly initialised (checkpoints and modules)"),
            "file.py:name": Student("your own network: a module, or a class or function that makes one"),
        },
    ),
    "classifier": Kind(
        "copyrisk.tasks.classifier.task:ClassifierTask",
        "copyrisk.tasks.classifier.page:ClassifierPage",
        {"fast": "copyrisk.tasks.classifier.attack.fast:FastRecipe"},
        {"random": RANDOM},
    ),
    "mask": _transfer("mask", "Mask", "PlaneRecipe"),
    "map": _transfer("map", "Map", "PlaneRecipe"),
    "embedding": _transfer("embedding", "Embedding", "VectorRecipe"),
    "multi-label": _transfer("multi_label", "Tag", "VectorRecipe"),
    "number": _transfer("number", "Number", "VectorRecipe"),
}
STUDY_FOLDERS: list[Path] = []  # that hold sweep files which can be run by name
TRAINERS: dict[str, str] = {}  # functions that train a target, by the key that asks for them in a sweep file


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise InputError(f"there is no kind of model {name!r}: choose from {', '.join(KINDS)}")
    return KINDS[name]


def load(entry: str) -> Any:
    return resolve_name(entry)
