"""PyTorch models as targets: a module or function, one named in a file, or a spandrel checkpoint."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from copyrisk.devices import current_device
from copyrisk.errors import InputError
from copyrisk.plugins import Reference, users_code
from copyrisk.targets.base import Profile
from copyrisk.targets.fingerprint import of_files, of_object
from copyrisk.targets.local import LocalTarget

BATCH = 64


def open_callable(model: Callable[..., Any]) -> LocalTarget:
    profile = Profile(getattr(model, "__name__", type(model).__name__), of_object(model), batch=BATCH)
    if not isinstance(model, nn.Module):
        return LocalTarget(model, profile)
    weight = next((tensor for tensor in model.parameters() if tensor.is_floating_point()), torch.zeros(0))

    def run(x: Tensor) -> Any:
        """In its own precision and place, as it would be served, leaving the caller's module as it was."""
        modes = {layer: layer.training for layer in model.modules()}
        try:
            return model.eval()(x.to(weight))
        finally:
            for layer, training in modes.items():
                layer.training = training

    return LocalTarget(run, profile, model)


def open_python(reference: Reference) -> LocalTarget:
    model, path, name = reference.load(), reference.path, reference.name
    with users_code(f"{path} could not be loaded"):
        model = model() if isinstance(model, type) else model
    if not callable(model):
        raise InputError(f"the class {name!r} in {path} cannot be called on images")
    target = open_callable(model)
    fingerprint = f"{name} {of_files([path])} {of_object(model, weights_only=True)}"
    target.profile = replace(target.profile, name=str(reference), fingerprint=fingerprint)
    return target


def open_checkpoint(path: Path) -> LocalTarget:
    import spandrel

    try:
        if path.suffix.lower() == ".safetensors":
            weights = load_file(path)
        else:
            weights = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"{path} is not a checkpoint of plain weights, and pickled code is never loaded: "
            "give an ONNX file or file.py:name"
        ) from error
    try:
        model = spandrel.ModelLoader(current_device()).load_from_state_dict(spandrel.canonicalize_state_dict(weights))
    except Exception as error:
        raise InputError(f"{path} holds no architecture that spandrel knows: load it in a file.py:name") from error
    if not isinstance(model, spandrel.ImageModelDescriptor):
        raise InputError(f"{path} needs a mask beside each image: wrap it in a file.py:name")
    model.eval()
    profile = Profile(path.name, of_files([path]), model.input_channels, kind="image", exact=True)
    return LocalTarget(lambda x: model(x.to(model.device)), profile, model.model)
