"""Something from a user's own file, named as `FILE.py:NAME`."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from copyrisk.errors import CopyriskError, InputError, brief, out_of_memory


@dataclass(frozen=True)
class Reference:
    path: Path
    name: str

    @classmethod
    def parse(cls, text: object) -> Self | None:
        """None for anything that does not have the form `FILE.py:NAME`."""
        file, _, name = text.rpartition(":") if isinstance(text, str) else ("", "", "")
        return cls(Path(file).expanduser(), name) if file.endswith(".py") else None

    def load(self) -> Callable[..., Any]:
        """Run the file, and take the module, class or function from it."""
        if not self.path.is_file():
            raise InputError(f"{self.path} does not exist")
        spec = importlib.util.spec_from_file_location(f"copyrisk_target_{self.path.stem}", self.path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        sys.path.insert(0, str(self.path.resolve().parent))  # As in `python file.py`, it finds its neighbours.
        with users_code(f"{self.path} could not be loaded"):
            spec.loader.exec_module(module)
        if not callable(found := getattr(module, self.name, None)):
            raise InputError(f"{self.path} has no module or function called {self.name!r}")
        return found

    def __str__(self) -> str:
        return f"{self.path.name}:{self.name}"


class Loaded:
    """A function from a user's file, which goes by the name that the user gave it."""

    def __init__(self, text: str, function: Callable[..., Any]) -> None:
        self.__name__, self._function = text, function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def loaded(plugin: str | Callable[..., Any]) -> str | Callable[..., Any]:
    """The function, if this is `FILE.py:NAME`. Anything else is returned as it is."""
    if isinstance(plugin, str) and plugin.endswith(".py"):
        raise InputError(f"name the function too, as in {plugin}:NAME")
    reference = Reference.parse(plugin)
    return Loaded(str(plugin), reference.load()) if reference else plugin


@contextmanager
def users_code(failure: str) -> Iterator[None]:
    """Turn whatever a user's code raises into one line that starts with `failure`."""
    try:
        yield
    except CopyriskError:
        raise
    except (Exception, SystemExit) as error:
        if out_of_memory(error):
            raise
        raise InputError(f"{failure}: {type(error).__name__}: {brief(error)}") from error
