"""Libraries that are installed only on request."""

from collections.abc import Iterator
from contextlib import contextmanager

from copyrisk.errors import InputError


@contextmanager
def needing_extra(extra: str, subject: str) -> Iterator[None]:
    """Turn a failed import into the command that installs the library. `subject` is what needs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"{subject} needs {error.name}: run pip install '.[{extra}]' in a clone of copyrisk") from None
