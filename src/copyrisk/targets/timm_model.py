"""A pretrained classifier from timm as a target, behind its own resizing, crop and normalisation."""

import timm
import torch
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from copyrisk.devices import current_device
from copyrisk.errors import InputError, brief
from copyrisk.targets.base import Profile
from copyrisk.targets.fingerprint import of_object
from copyrisk.targets.local import LocalTarget

BATCH = 16


def open_timm(name: str) -> LocalTarget:
    if not timm.is_model(name):
        raise InputError(f"timm has no model {name!r}: name one such as timm:resnet18.a1_in1k")
    try:
        with torch.random.fork_rng():
            model = timm.create_model(name, pretrained=True).eval().to(current_device())
    except Exception as error:
        raise InputError(f"cannot get the weights of timm:{name}: {brief(error)}") from error
    config = timm.data.resolve_model_data_config(model)
    transform = timm.data.create_transform(**config)

    def run(x: Tensor) -> Tensor:
        # Through Pillow, as timm's own evaluation goes.
        images = [transform(to_pil_image(image)) for image in (x * 255).round().byte()]
        return model(torch.stack(images).to(current_device()))

    profile = Profile(
        f"timm:{name}", of_object(model), config["input_size"][0], batch=BATCH, kind="classifier", exact=True
    )
    return LocalTarget(run, profile)
