"""The library's front door: a wrong type or a failure of the system becomes one clear line."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar, get_type_hints

from copyrisk.errors import InputError, explained

P = ParamSpec("P")
T = TypeVar("T")

# Models and images come in so many forms that the code which opens them checks them.
CHECKED_WHEN_OPENED = {
    "target",
    "model",
    "suspect",
    "customers",
    "public",
    "images",
    "test",
    "pair",
    "test_pair",
    "options",
}


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Check a function's arguments against its annotations, and explain what the system refuses while it runs."""

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        types = get_type_hints(function)
        for name, value in inspect.signature(function).bind(*args, **kwargs).arguments.items():
            if name not in CHECKED_WHEN_OPENED:
                check_type(name, value, types[name])
        with explained():
            return function(*args, **kwargs)

    return checked


def check_type(name: str, value: Any, expected: Any) -> Any:
    """The value, with a NumPy number as a plain one. The message leaves the value out, since it may be a secret."""
    from pydantic import ValidationError

    if isinstance(value, Real) and type(value) is not bool:
        value = int(value) if isinstance(value, Integral) else float(value)
    try:
        _validator(expected)(value, strict=True)
    except ValidationError as error:
        reasons = dict.fromkeys(each["msg"].removeprefix("Input should be ") for each in error.errors())
        raise InputError(f"{name} must be {', or '.join(reasons)}, and this {type(value).__name__} is not") from None
    return value


@cache
def _validator(expected: Any) -> Callable[..., Any]:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(expected, config=ConfigDict(arbitrary_types_allowed=True)).validate_python
