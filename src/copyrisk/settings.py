"""The choices that shape an audit's result. This file is light enough to import for `--help`."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, TypedDict, get_args, get_type_hints

from copyrisk.arguments import check_type
from copyrisk.errors import InputError

Answers = Literal["labels", "scores"]
Device = Literal["cpu", "cuda", "mps"]
Verdict = Literal["copied", "no-query-needed", "partly-copied", "not-copied", "unscored"]
Size = tuple[int, int]
Plugin = str | Callable[..., Any]  # a built-in one's name, FILE.py:NAME, or the function itself
Public = str | os.PathLike[str] | Callable[..., Any]  # a local model in any form, or a folder of them

NO_DEFAULTS = "none"  # as a public model, switches off the ones that are tried by default
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # most severe first

# These shape the fit or the verdict, but not which answers are needed.
FIT_ONLY = ("recipe", "student", "seconds", "steps", "seed", "threshold", "defence", "public")
# These only overrule a check, so a run that it stopped resumes with them and keeps its answers.
OVERRULING = ("kind", "trust_answers")
REPEATABLE = ("defence", "public")
# These are no part of what a run is an audit of.
INCIDENTAL = (*OVERRULING, "price")
# A run goes on under new values of these if it is given more queries.
BUDGET = ("queries", "seconds", "steps")


class Options(TypedDict, total=False):
    """The library's spelling of `Settings`. Each is the command's option of the same name, and None leaves it out."""

    kind: str | None
    trust_answers: bool | None
    degrade: str | None
    queries: int | None
    query_size: str | Size | None
    test_size: str | Size | None
    test_count: int | None
    answers: Answers | None
    recipe: Plugin | None
    student: str | None
    seconds: float | None
    steps: int | None
    draws: int | None
    seed: int | None
    threshold: float | None
    price: float | None
    align: bool | None
    defence: Plugin | Sequence[Plugin] | None
    public: Public | Sequence[Public] | None


@dataclass(frozen=True)
class Settings:
    """None leaves a choice to the recipe and the kind of model. `given` names the options that the user set."""

    kind: str | None = None
    trust_answers: bool | None = None
    degrade: str | None = None
    queries: int | None = None
    query_size: Size | None = None
    test_size: Size | None = None
    test_count: int | None = None
    answers: Answers = "scores"
    recipe: Plugin = "fast"
    student: str | None = None
    seconds: float | None = None
    steps: int | None = None
    draws: int = 1
    seed: int = 0
    threshold: float | None = None
    price: float | None = None
    align: bool = True
    defence: tuple[Plugin, ...] | None = None
    public: tuple[Public, ...] | None = None
    given: frozenset[str] = field(default=frozenset(), compare=False)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        types = get_type_hints(Options)
        given: dict[str, Any] = {}
        for name, value in options.items():
            if name not in types:
                raise InputError(f"there is no option {name!r}: choose from {', '.join(types)}")
            if value is not None and name in ("query_size", "test_size"):
                given[name] = parse_size(value, flag(name))
            elif value is not None:
                given[name] = check_type(name, value, types[name])
        for name in REPEATABLE:
            value = given.pop(name, ())
            if specs := tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,):
                given[name] = specs
        return cls(**given, given=frozenset(given))

    def __post_init__(self) -> None:
        for name in ("queries", "test_count", "seconds", "steps", "draws", "threshold"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{flag(name)} must be a positive number, not {value}")
        if self.price is not None and not 0 <= self.price < math.inf:
            raise InputError(f"--price must be zero or a positive number, not {self.price}")
        if self.seed not in range(2**32):
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}")
        if self.seconds and self.steps:
            raise InputError("give --seconds or --steps, not both")

    def values(self) -> dict[str, Any]:
        """Every option as it is stored with a run, where a function is known by its name."""
        several: dict[str, Any] = {name: getattr(self, name) for name in REPEATABLE}
        several = {name: each and tuple(map(plugin_name, each)) for name, each in several.items()}
        named = replace(self, recipe=plugin_name(self.recipe), **several)
        return {option.name: getattr(named, option.name) for option in fields(self) if option.name != "given"}


def plugin_name(plugin: Plugin | Public) -> str:
    return getattr(plugin, "__name__", type(plugin).__name__) if callable(plugin) else os.fspath(plugin)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_size(size: object, option: str) -> Size:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*[xX×]\s*([1-9]\d*)\s*", text)):
        raise InputError(f"{option} must be HEIGHTxWIDTH, such as 320x480, not {text!r}")
    return int(match[1]), int(match[2])
