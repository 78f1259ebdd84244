"""PyTorch's files as targets: TorchScript, a `torch.export` program, or a checkpoint that spandrel knows."""

import warnings
import zipfile
from pathlib import Path, PurePosixPath

import torch
from safetensors.torch import load_file
from torch import nn
from torch.export.passes import move_to_device_pass

from copyrisk.devices import current_device
from copyrisk.errors import InputError, brief
from copyrisk.targets.base import Profile
from copyrisk.targets.feed import Feed
from copyrisk.targets.fingerprint import of_files
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.model_file import Shape, file_target
from copyrisk.targets.pytorch import as_served, exported_shape


def open_torch_file(path: Path, feed: Feed) -> LocalTarget:
    members = set()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(name).name for name in archive.namelist()}
    if path.suffix.lower() == ".pt2":
        return _open_exported(path, feed)
    if "archive_format" in members:
        raise InputError(f"{path} is a torch.export program, which may hold pickled code: to load it, name it .pt2")
    return _open_script(path, feed) if "constants.pkl" in members else _open_checkpoint(path, feed)


def _open_exported(path: Path, feed: Feed) -> LocalTarget:
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is no archive")
        model = move_to_device_pass(torch.export.load(path), current_device()).module()
    except Exception as error:
        raise InputError(f"{path} is no torch.export program that can be run: {brief(error)}") from error
    if not (shape := exported_shape(model)):
        raise InputError(f"{path} must take one batch of images: wrap it in file.py:name")
    return _module_target(path, model, shape, feed)


def _open_script(path: Path, feed: Feed) -> LocalTarget:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # TorchScript is deprecated.
            model = torch.jit.load(path, map_location=current_device())
    except Exception as error:
        raise InputError(f"{path} is no TorchScript model that can be run: {brief(error)}") from error
    channels = _channels(model)
    shape = [None, None, None, channels] if feed.layout == "NHWC" else [None, channels, None, None]
    return _module_target(path, model, shape, feed)


def _module_target(path: Path, model: nn.Module, shape: Shape, feed: Feed) -> LocalTarget:
    target = file_target(path, as_served(model), shape, feed, Feed())
    target.origin = model
    return target


def _channels(model: nn.Module) -> int | None:
    """TorchScript declares no shape. A first filter for grey may come after the model's own conversion from colour."""
    first = next((weight.shape[1] for weight in model.parameters() if weight.ndim == 4), None)
    if first != 1:
        return 3 if first == 3 else None
    try:
        with torch.no_grad():
            as_served(model)(torch.zeros(1, 3, 64, 64))
    except (RuntimeError, torch.jit.Error):
        return 1
    return None


def _open_checkpoint(path: Path, feed: Feed) -> LocalTarget:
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
    profile = Profile(path.name, of_files([path]), model.input_channels, kind="image", feed=feed, exact=True)
    target = LocalTarget(lambda x: model(x.to(model.device)), profile, model.model)
    target.origin = model.model
    return target
