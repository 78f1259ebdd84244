"""Pretrained models by name, from timm or Hugging Face, each behind its own resizing, crop and normalisation."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from copyrisk.devices import current_device
from copyrisk.errors import InputError, brief
from copyrisk.extras import needing_extra
from copyrisk.images.pixels import Pixels, Range, Ranges
from copyrisk.targets.base import Profile
from copyrisk.targets.feed import UNIT, Feed
from copyrisk.targets.fingerprint import of_object
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.stated.preprocessor import from_preprocessor

BATCH = 16
# The kind of a Hugging Face model and its output that is the answer, by a pattern for its class's name.
HEADS = {
    "ForImageClassification": ("classifier", "logits"),
    "ForImageSuperResolution$": ("image", "reconstruction"),
    "ForSemanticSegmentation$": ("mask", "logits"),
    "ForDepthEstimation$": ("map", "predicted_depth"),
    "VisionModelWithProjection$": ("embedding", "image_embeds"),
    "Model$": ("embedding", "pooler_output"),
}
PROBLEMS = {"multi_label_classification": "multi-label", "regression": "number"}

Preprocess = Callable[[Image.Image], Tensor]


class HubTarget(LocalTarget):
    """The publisher's own code prepares each image, from 8 bits through Pillow, and the feed describes what it does."""

    def __init__(self, model: Callable[[Tensor], Any], preprocess: Preprocess, profile: Profile) -> None:
        super().__init__(model, replace(profile, crops=_crops(preprocess, profile.channels)))
        self._preprocess = preprocess

    def to_input(self, queries: Sequence[Pixels], ranges: Ranges, feed: Feed) -> Tensor:
        arrays = [Range().from_unit(ranges.to_unit(query)) for query in queries]
        images = [Image.fromarray(np.squeeze(array, 2) if array.shape[2] == 1 else array) for array in arrays]
        return torch.stack([self._preprocess(image) for image in images]).to(current_device())


def _crops(preprocess: Preprocess, channels: int | None) -> bool:
    """Whether it is blind to the end of a wide image."""
    plain = Image.new("L" if channels == 1 else "RGB", (192, 64))
    marked = plain.copy()
    marked.paste("white", (0, 0, 32, 64))
    return torch.equal(preprocess(plain), preprocess(marked))


def open_timm(name: str) -> HubTarget:
    import timm

    if not timm.is_model(name):
        raise InputError(f"timm has no model {name!r}: name one such as timm:resnet18.a1_in1k")
    with _loading(f"timm:{name}"):
        model = timm.create_model(name, pretrained=True).eval().to(current_device())
    config = timm.data.resolve_model_data_config(model)
    feed, channels = Feed(UNIT, tuple(config["mean"]), tuple(config["std"])), config["input_size"][0]
    kind = "classifier" if model.num_classes else "embedding"
    profile = Profile(f"timm:{name}", of_object(model), channels, batch=BATCH, kind=kind, feed=feed, exact=True)
    target = HubTarget(model, timm.data.create_transform(**config), profile)
    target.origin = model
    if subset := timm.data.infer_imagenet_subset(model):
        target.classes = tuple(timm.data.ImageNetInfo(subset).label_descriptions())
    return target


def open_hugging_face(name: str) -> LocalTarget:
    """No code from the repository is run."""
    with needing_extra("hf", f"hf:{name}"):
        import transformers
    transformers.logging.set_verbosity(logging.ERROR)
    transformers.logging.disable_progress_bar()
    with _loading(f"hf:{name}"):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    architecture = (config.architectures or [config.model_type])[0]
    head = next((head for head in HEADS if re.search(head, architecture)), None)
    if head is None or hasattr(config, "text_config"):
        raise InputError(f"hf:{name} is a {architecture}, whose answers cannot be read: wrap it in file.py:name")
    kind, output = HEADS[head]
    kind = PROBLEMS.get(getattr(config, "problem_type", None) or "", kind) if kind == "classifier" else kind
    with _loading(f"hf:{name}"):
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model = getattr(transformers, architecture).from_pretrained(name).eval().to(current_device())
    settings = processor.to_json_string()
    profile = Profile(
        f"hf:{name}",
        hashlib.sha256((of_object(model, weights_only=True) + config.to_json_string() + settings).encode()).hexdigest(),
        getattr(config, "num_channels", 3),
        feed=replace(from_preprocessor(settings), input_size=None),  # Its processor takes any size.
        exact=True,
    )

    network = _Transformer(model, output)

    def preprocess(image: Image.Image) -> Tensor:
        return processor(image, return_tensors="pt").pixel_values[0]

    if kind == "image":
        target = LocalTarget(network, replace(profile, kind=kind))
    else:
        target = HubTarget(network, preprocess, replace(profile, batch=BATCH, kind=kind))
    if kind == "classifier":
        target.classes = tuple(name for _, name in sorted(config.id2label.items()))
    if kind in ("mask", "map") and target.profile.crops:
        raise InputError(f"hf:{name} crops its images, so its answers do not span them: wrap it in file.py:name")
    target.origin = network
    return target


class _Transformer(nn.Module):
    def __init__(self, model: Any, output: str) -> None:
        super().__init__()
        self.model, self.output = model, output

    def forward(self, x: Tensor) -> Tensor:
        return self.model(pixel_values=x.to(self.model.device, self.model.dtype))[self.output]


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with torch.random.fork_rng():
            yield
    except Exception as error:
        raise InputError(f"cannot get the weights of {name}: {brief(error)}") from error
