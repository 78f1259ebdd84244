"""A sweep file, read and checked. The format is in docs/sweeps.md."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from copyrisk import studies
from copyrisk.errors import InputError
from copyrisk.sweeps.figures import PUBLISHABLE
from copyrisk.sweeps.keys import KINDS, Reader, Table, check_names, typed
from copyrisk.sweeps.text import read_toml

HEAD: dict[str, Any] = {"title": str, "about": str, "mean_over": str, "chart": tuple[str, str]}
RIVALS = {"steps": "seconds", "seconds": "steps"}


@dataclass(frozen=True)
class Published:
    words: tuple[str, ...]  # that pick the cells
    figure: str
    value: float


@dataclass(frozen=True)
class Layer:
    """The top of the file, a row, or what either says for the small form."""

    choices: dict[str, list[Any]] = field(default_factory=dict)
    published: tuple[Published, ...] = ()
    exclude: tuple[tuple[str, ...], ...] = ()

    def __or__(self, over: "Layer") -> "Layer":
        kept = {name: values for name, values in self.choices.items() if RIVALS.get(name) not in over.choices}
        return Layer(kept | over.choices, self.published + over.published, self.exclude + over.exclude)


@dataclass(frozen=True)
class Forms:
    full: Layer = Layer()
    small: Layer = Layer()


@dataclass(frozen=True)
class Sweep:
    name: str
    title: str = ""
    about: str = ""
    mean_over: str | None = None
    chart: tuple[str, str] | None = None
    top: Forms = Forms()
    rows: tuple[Forms, ...] = ()

    @classmethod
    def read(cls, name: str, data: Path | None, folder: Path = Path(), above: tuple[Path, ...] = ()) -> Self:
        """`name` is a file in `folder`, or a study. `above` are the files that extend it."""
        path = folder / Path(name).expanduser()
        if study := not path.is_file():
            if name not in studies.files():
                raise InputError(f"{path} is neither a file nor a study: see `copyrisk list studies`")
            if data is None:
                raise InputError(f"the study {name} needs --data FOLDER, which holds its models and images")
            path = studies.files()[name]
        if path.resolve() in above:
            raise InputError(f"{path} extends itself")
        reader = Reader([path.parent] * (not study) + [data] * (data is not None), optional=study)  # type: ignore[list-item]
        with within(name):
            table = read_toml(path)
            check_names(table, [*HEAD, "extends", "row", *KINDS, "published", "exclude", "small"])
            base = cls(name)
            if "extends" in table:
                base = cls.read(
                    typed("extends", table.pop("extends"), str), data, path.parent, (*above, path.resolve())
                )
            head = {key: typed(key, table.pop(key), kind) for key, kind in HEAD.items() if key in table}
            rows = list(base.rows)
            for number, row in enumerate(typed("row", table.pop("row", []), list[Table]), 1):
                with within(f"row {number}"):
                    rows.append(_forms(row, reader))
            top = _forms(table, reader)
        top = Forms(base.top.full | top.full, base.top.small | top.small)
        return replace(base, name=name, top=top, rows=tuple(rows), **head)

    def layers(self, small: bool) -> list[Layer]:
        """Each row with what it takes from the top."""
        top, rows = self.top, self.rows or (Forms(),)
        if small and all(forms.small == Layer() for forms in (top, *rows)):
            raise InputError("--small needs a [small] table, and there is none")
        return [top.full | row.full | (top.small | row.small if small else Layer()) for row in rows]


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _forms(table: Table, reader: Reader) -> Forms:
    small = typed("small", table.pop("small", {}), Table)
    return Forms(_layer(table, reader), _layer(small, reader))


def _layer(table: Table, reader: Reader) -> Layer:
    check_names(table, [*KINDS, "published", "exclude"])
    published = tuple(_published(table.pop("published", {})))
    exclude = typed("exclude", table.pop("exclude", []), tuple[tuple[str, ...], ...])
    return Layer({name: reader.choices(name, value) for name, value in table.items()}, published, exclude)


def _published(value: Any, words: tuple[str, ...] = (), figure: str = "fidelity") -> Iterator[Published]:
    """Each key on the way to a number names a figure, or picks cells."""
    if not isinstance(value, dict):
        yield Published(words, figure, typed("published", value, float))
        return
    for name, inner in value.items():
        yield from _published(inner, words, name) if name in PUBLISHABLE else _published(inner, (*words, name), figure)
