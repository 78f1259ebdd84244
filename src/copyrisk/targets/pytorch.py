"""PyTorch modules and functions as targets, from Python or named in a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx import GraphModule

from copyrisk.errors import InputError
from copyrisk.plugins import Reference, users_code
from copyrisk.targets.base import Profile
from copyrisk.targets.feed import Feed
from copyrisk.targets.fingerprint import of_files, of_object
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.model_file import Shape, shaped_target

BATCH = 64


def open_callable(model: Callable[..., Any], feed: Feed) -> LocalTarget:
    model = model.module() if isinstance(model, ExportedProgram) else model
    profile = Profile(getattr(model, "__name__", type(model).__name__), of_object(model), batch=BATCH, feed=feed)
    if not isinstance(model, nn.Module):
        target = LocalTarget(model, profile)
    elif shape := exported_shape(model):
        target = shaped_target(as_served(model), shape, profile)
    else:
        # A compiled network cannot be given new weights, so no student can share its architecture.
        compiled = any(isinstance(layer, torch.jit.ScriptModule | GraphModule) for layer in model.modules())
        target = LocalTarget(as_served(model), profile, None if compiled else model)
    target.origin = model
    return target


def open_python(reference: Reference, feed: Feed) -> LocalTarget:
    model, path, name = reference.load(), reference.path, reference.name
    with users_code(f"{path} could not be loaded"):
        model = model() if isinstance(model, type) else model
    if not callable(model):
        raise InputError(f"the class {name!r} in {path} cannot be called on images")
    target = open_callable(model, feed)
    fingerprint = f"{name} {of_files([path])} {of_object(model, weights_only=True)}"
    target.profile = replace(target.profile, name=str(reference), fingerprint=fingerprint)
    return target


def as_served(model: nn.Module) -> Callable[[Tensor], Any]:
    """In evaluation mode, in its own precision and on its own device."""
    weight = next((tensor for tensor in model.parameters() if tensor.is_floating_point()), torch.zeros(0))

    def run(x: Tensor) -> Any:
        with _evaluating(model):
            return model(x.to(weight))

    return run


def exported_shape(model: nn.Module) -> Shape | None:
    """The shape for which a module was exported, if it takes one batch of images."""
    nodes = model.graph.find_nodes(op="placeholder") if isinstance(model, GraphModule) else []
    examples = [node.meta.get("val") for node in nodes]
    if len(examples) != 1 or not isinstance(examples[0], Tensor) or examples[0].ndim not in (3, 4):
        return None
    return [side if isinstance(side, int) else None for side in examples[0].shape]


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """Leaves the caller's module as it was. A frozen module has no mode, and an exported one refuses `eval`."""
    modes = {layer: layer.training for layer in model.modules() if hasattr(layer, "training")}
    try:
        try:
            model.eval()
        except NotImplementedError:
            for layer in modes:
                layer.training = False
        yield
    finally:
        for layer, training in modes.items():
            layer.training = training
