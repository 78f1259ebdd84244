"""Digests that tell whether a run is being resumed with the same model and the same files."""

import dis
import functools
import hashlib
import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np


def of_files(paths: Iterable[Path]) -> str:
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def external_data(path: Path) -> list[Path]:
    """The files beside an ONNX model that hold its weights, such as `model.onnx.data`."""
    import onnx
    from google.protobuf.message import DecodeError, Message

    def locations(message: Message) -> Iterator[str]:
        if isinstance(message, onnx.TensorProto):
            yield from (entry.value for entry in message.external_data if entry.key == "location")
            return
        for field, value in message.ListFields():
            if field.message_type and field.message_type.name not in ("ValueInfoProto", "StringStringEntryProto"):
                for member in [value] if isinstance(value, Message) else value:
                    yield from locations(member)

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        return []  # Opening it as a target says what is wrong.
    return [path.parent / name for name in sorted(set(locations(model)))]


def of_object(model: Any, *, weights_only: bool = False) -> str:
    """Covers code, weights and constants, but not the counters and logs that change as a model is called."""
    whole = hashlib.sha256()
    for part in _parts(model, set()):
        if isinstance(part, bytes) or not weights_only:
            whole.update(part if isinstance(part, bytes) else part.encode(errors="replace"))
    return whole.hexdigest()


def _parts(thing: Any, seen: set[int]) -> Iterator[bytes | str]:
    """Weights as bytes, and all else as text."""
    import torch

    if isinstance(thing, bool | int | float | str):
        yield repr(thing)
    elif isinstance(thing, torch.Tensor):
        yield thing.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
    elif isinstance(thing, np.ndarray | np.generic):
        yield thing.tobytes()
    elif isinstance(thing, CodeType):
        yield repr((thing.co_code, thing.co_names))
        yield from _parts(thing.co_consts, seen)
    elif isinstance(thing, tuple):
        for member in thing:
            yield from _parts(member, seen)
    elif callable(thing) and not isinstance(thing, type) and id(thing) not in seen:
        seen.add(id(thing))
        yield from _parts(_members(thing), seen)


def _members(thing: Any) -> tuple[Any, ...]:
    import torch

    if inspect.ismethod(thing):
        return thing.__func__, thing.__self__
    if isinstance(thing, functools.partial):
        return thing.func, thing.args, tuple(thing.keywords.items())
    if inspect.isfunction(thing):
        if (thing.__module__ or "").partition(".")[0] in ("torch", "numpy"):
            return (thing.__qualname__,)
        outer = inspect.getclosurevars(thing)
        assigned = {op.argval for op in dis.get_instructions(thing) if op.opname.startswith("STORE_")}
        used = sorted({**outer.globals, **outer.nonlocals}.items())
        return thing.__code__, thing.__defaults__, *(value for name, value in used if name not in assigned)
    if isinstance(thing, torch.jit.ScriptModule):
        return _script_members(thing)
    if isinstance(thing, torch.export.ExportedProgram):
        return (thing.module(),)
    if isinstance(thing, torch.fx.GraphModule):  # Its forward is generated, under a name that changes.
        constants = [value for value in vars(thing).values() if isinstance(value, torch.Tensor)]
        return thing.code, *thing.state_dict().values(), *constants
    fields = [value for value in getattr(thing, "__dict__", {}).values() if not isinstance(value, int)]
    if isinstance(thing, torch.nn.Module):
        fields += [repr(thing), *thing.state_dict().values(), type(thing).forward]
    else:
        fields += [getattr(thing, "__name__", ""), inspect.getattr_static(thing, "__call__")]
    return type(thing).__qualname__, *fields


def _script_members(module: Any) -> tuple[Any, ...]:
    """A frozen module holds its weights as constants. Classes are numbered in the order in which they were loaded."""
    code, constants = module.code_with_constants
    return re.sub(r"___torch_mangle_\d+\.", "", code), *module.state_dict().values(), *constants.const_mapping.values()
