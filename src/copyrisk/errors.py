"""The failures that a user can mend. Each message is one line that names the cause."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class CopyriskError(Exception):
    """Base of every expected failure."""

    exit_code = 2


class InputError(CopyriskError):
    """A file, folder or option cannot be used."""


class TargetError(CopyriskError):
    """The model under audit failed, or gave an answer that cannot be used."""

    exit_code = 3


class RefusedQuery(TargetError):
    """The target would not answer this one image, though it may well answer others."""


def brief(error: BaseException) -> str:
    """Another library's exception as one short line."""
    return " ".join(str(error).split())[:300] or type(error).__name__


@contextmanager
def explained() -> Iterator[None]:
    """Turn what the file system refuses into one line."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "; free some space and repeat the command to resume" * full
        raise InputError(f"{error.filename or 'a file'}: {error.strerror or brief(error)}{advice}") from error
