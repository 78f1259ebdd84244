"""The failures that a user can mend. Each message is one line that names the cause."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager


class CopyriskError(Exception):
    """Base of every expected failure."""

    exit_code = 2


class InputError(CopyriskError):
    """A file, folder or option cannot be used."""


class WrongKind(InputError):
    """An option that cannot go with this kind of model, though it may suit another."""


class NotStored(InputError):
    """A recipe asked about an image that has no stored answer, where none can be bought."""


class TargetError(CopyriskError):
    """The model under audit failed, or gave an answer that cannot be used."""

    exit_code = 3


class RefusedQuery(TargetError):
    """The target would not answer this one image, though it may well answer others."""


def brief(error: BaseException) -> str:
    """Another library's exception as one short line."""
    return " ".join(str(error).split())[:300] or type(error).__name__


def out_of_memory(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, is a failed allocation. On a CPU, PyTorch has no type for that."""
    if error is None:
        return False
    failed = isinstance(error, RuntimeError) and re.search(r"can't allocate memory|out of memory", str(error))
    return isinstance(error, MemoryError) or bool(failed) or out_of_memory(error.__cause__)


@contextmanager
def explained() -> Iterator[None]:
    """Turn what the system refuses into one line."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "; free some space and repeat the command to resume" * full
        raise InputError(f"{error.filename or 'a file'}: {error.strerror or brief(error)}{advice}") from error
    except (MemoryError, RuntimeError) as error:
        if not out_of_memory(error):
            raise
        raise InputError(
            "there is too little memory: free some and repeat the command to resume, or use smaller images "
            "(an audit takes --query-size and --test-size)"
        ) from error
