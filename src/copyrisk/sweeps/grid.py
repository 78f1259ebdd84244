"""From a sweep's rows and axes to its cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from copyrisk.errors import InputError
from copyrisk.images.generated import means_generated
from copyrisk.settings import Settings
from copyrisk.sweeps.figures import NUMBERS, PUBLISHABLE
from copyrisk.sweeps.file import Layer, Published, Sweep, within
from copyrisk.sweeps.inputs import File, changed, shown
from copyrisk.sweeps.keys import KINDS, OPTIONS, check_names
from copyrisk.targets.feed import split_options


@dataclass(frozen=True)
class Cell:
    """One audit."""

    row: int
    values: dict[str, Any]
    published: tuple[Published, ...]

    @property
    def words(self) -> set[str]:
        return {word for name, value in self.values.items() for word in words(name, value)}


def words(name: str, value: Any) -> Iterator[str]:
    """By which `published` and `exclude` pick a value. A bare number could be any key's."""
    for each in value if isinstance(value, list) else [value]:
        yield f"{name}={shown(each)}"
        if not isinstance(each, int | float):
            yield shown(each)
        if isinstance(each, File):
            yield each.path.stem


def cells(sweep: Sweep, small: bool, steps: int | None) -> list[Cell]:
    with within(sweep.name):
        _check_references(sweep)
        found = []
        for row, layer in enumerate(sweep.layers(small), 1):
            layer |= Layer({} if steps is None else {"steps": [steps]})
            names = [name for name in KINDS if name in layer.choices]
            for chosen in product(*(layer.choices[name] for name in names)):
                cell = Cell(row, dict(zip(names, chosen, strict=True)), layer.published)
                if not any(cell.words.issuperset(picked) for picked in layer.exclude):
                    found.append(cell)
        if not found:
            raise InputError("`exclude` leaves no cell")
    for cell in found:
        with within(f"{sweep.name}: row {cell.row}" if sweep.rows else sweep.name):
            _check(cell.values)
    return found


def _check_references(sweep: Sweep) -> None:
    layers = [layer for forms in (sweep.top, *sweep.rows) for layer in (forms.full, forms.small)]
    known = {
        word: None
        for layer in layers
        for name, values in layer.choices.items()
        for value in values
        for word in words(name, value)
    }
    for layer in layers:
        check_names(
            (word for each in layer.published for word in each.words), [*known, *PUBLISHABLE], "value or figure"
        )
        check_names((word for picked in layer.exclude for word in picked), known, "value to exclude")
    check_names(filter(None, [sweep.mean_over]), KINDS)
    if sweep.chart:
        check_names(sweep.chart[:1], KINDS)
        check_names(sweep.chart[1:], NUMBERS, "figure")


def _check(values: dict[str, Any]) -> None:
    """What is wrong whatever the files hold stops the sweep before it starts."""
    if ("pair" in values) == ("target" in values) or ("target" in values) != ("images" in values):
        raise InputError("give the keys 'target' and 'images', or else 'pair'")
    if means_generated(values.get("images")) and ("test" not in values or values.get("queries") == "all"):
        raise InputError("generated images need the key 'test' to score on, and their 'queries' cannot be 'all'")
    if values.get("from_scratch") and not ("degrade" in values and "target" in values):
        raise InputError("the key 'from_scratch' needs clean images: give 'target', 'images' and 'degrade'")
    if "truth" in values and not ("test" in values and "target" in values):
        raise InputError("the key 'truth' needs 'target' and 'test', whose images it matches")
    _, options = split_options({name: value for name, value in values.items() if name in OPTIONS and value != "all"})
    Settings.of(changed(options, lambda each: shown(each) if isinstance(each, File) else each))
