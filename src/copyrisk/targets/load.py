"""From what the user names to a target."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from copyrisk.errors import InputError
from copyrisk.plugins import Reference
from copyrisk.targets.base import Target
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.options import Endpoint

Model = str | os.PathLike[str] | Endpoint | Callable[..., Any]

HUBS = ("timm:", "hf:")
FILE_SUFFIXES = (".onnx", ".tflite", ".pt", ".pt2", ".pth", ".ckpt", ".safetensors", ".py")


def open_target(model: Model, feed: Feed | None = None) -> Target:
    """`feed` holds the user's own choices. An adapter is imported only when needed, as its library loads slowly."""
    feed = feed or Feed()
    if isinstance(model, str) and "://" in model:
        model = Endpoint(model)
    if isinstance(model, Endpoint):
        from copyrisk.targets.http.target import HttpTarget

        return HttpTarget(replace(model, feed=feed.over(model.feed)))
    if isinstance(model, str) and model.startswith(HUBS):
        from copyrisk.targets import hub

        if given := feed.options():
            raise InputError(f"{model} brings its own preprocessing, so it takes no {given[0]}")
        prefix, _, name = model.partition(":")
        return hub.open_timm(name) if prefix == "timm" else hub.open_hugging_face(name)
    if callable(model):
        from copyrisk.targets.pytorch import open_callable

        return open_callable(model, feed)
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"the target must be a path, a URL, a module or a function, not {type(model).__name__}")
    return _open_file(os.fspath(model), feed)


def _open_file(text: str, feed: Feed) -> Target:
    reference = Reference.parse(text)
    path = reference.path if reference else Path(text).expanduser()
    if not path.is_file():
        raise InputError(f"the target {path} {'is a folder' if path.is_dir() else 'does not exist'}{_hint(path)}")
    if reference:
        from copyrisk.targets.pytorch import open_python

        return open_python(reference, feed)
    if path.suffix == ".py":
        raise InputError(f"name the module or function too, as in {path}:model")
    if path.suffix.lower() == ".onnx":
        from copyrisk.targets.onnx import open_onnx

        return open_onnx(path, feed)
    if path.suffix.lower() == ".tflite":
        from copyrisk.targets.tflite import open_tflite

        return open_tflite(path, feed)
    from copyrisk.targets.torch_files import open_torch_file

    return open_torch_file(path, feed)


def _hint(path: Path) -> str:
    """For what looks like a Hugging Face repository, by its name or as a folder."""
    named = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path.as_posix()) and path.suffix.lower() not in FILE_SUFFIXES
    if (path / "config.json").is_file() or (named and not path.exists()):
        return f"; for a Hugging Face model, write hf:{path.as_posix()}"
    return ""
