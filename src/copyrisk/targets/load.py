"""From what the user names to a target."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from copyrisk.errors import InputError
from copyrisk.plugins import Reference
from copyrisk.targets.base import Target
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.options import Endpoint

Model = str | os.PathLike[str] | Endpoint | Callable[..., Any]


def open_target(model: Model) -> Target:
    """Each adapter is imported only when needed, as its library is slow to load."""
    if isinstance(model, str) and "://" in model:
        model = Endpoint(model)
    if isinstance(model, Endpoint):
        from copyrisk.targets.http.target import HttpTarget

        return HttpTarget(model)
    if isinstance(model, str) and model.startswith("timm:"):
        from copyrisk.targets.timm_model import open_timm

        return open_timm(model.removeprefix("timm:"))
    from copyrisk.targets import pytorch

    if callable(model):
        return pytorch.open_callable(model)
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"the target must be a path, a URL, a module or a function, not {type(model).__name__}")
    file, _, name = os.fspath(model).rpartition(":")
    in_python = file.endswith(".py")
    path = Path(file if in_python else model).expanduser()
    if not path.is_file():
        raise InputError(f"the target {path} {'is a folder' if path.is_dir() else 'does not exist'}")
    if in_python:
        return pytorch.open_python(Reference(path, name))
    if path.suffix == ".py":
        raise InputError(f"name the module or function too, as in {path}:model")
    if path.suffix.lower() == ".onnx":
        from copyrisk.targets.onnx import open_onnx

        return open_onnx(path, Feed())
    return pytorch.open_checkpoint(path)
