"""What a public model takes and gives, which decides whether it suits a task."""

from contextlib import suppress
from dataclasses import dataclass, replace

from copyrisk.errors import InputError, TargetError
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import UNIT, Pixels, with_channels, within
from copyrisk.targets.hub import HubTarget
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.padding import padded_size, whole_scale
from copyrisk.targets.postprocessing import Unusable, as_image, is_vector, to_prediction
from copyrisk.tensors import MULTIPLES

SIDE = 128  # of the first image that a model is tried on


@dataclass(frozen=True)
class Signature:
    """Channels in and out, and the enlargement. A classifier has a scale of 0, and an output for each class."""

    inputs: int
    outputs: int
    scale: int = 0
    grid: tuple[int, int] | None = None  # the size of a mask or a map, which has no scale either

    def on(self, channels: int) -> "Signature":
        """For images with this many channels. A grey model takes colours one by one, and a colour model takes grey."""
        if {channels, self.inputs} != {1, 3} or (self.scale and self.outputs != self.inputs):
            return self
        return replace(self, inputs=channels, outputs=channels if self.scale else self.outputs)

    def __str__(self) -> str:
        if self.grid:
            return f"it gives {self.outputs} planes of {self.grid[0]}×{self.grid[1]}"
        if not self.scale:
            return f"it gives scores for {self.outputs:,} classes"
        return (
            f"it maps {self.inputs} {'channel' if self.inputs == 1 else 'channels'} to {self.outputs} at ×{self.scale}"
        )


def signature_of(target: LocalTarget, image: Pixels) -> Signature:
    """From one answer, however the model is fed. Raises `InputError` or `TargetError` if it gives none of use."""
    channels = target.profile.channels or image.shape[2]
    # A model that wants other channels is shown the first one, only to learn what it gives.
    image = with_channels(image if image.shape[2] == channels else image[..., :1], channels, "the image")
    if target.raw:
        return _at_one_size(target, image)
    try:
        return _answering(target, resize(image, padded_size(within(image.shape[:2], SIDE), MULTIPLES[-1])))
    except TargetError:
        return _answering(target, image)


def _at_one_size(target: LocalTarget, image: Pixels) -> Signature:
    """Hold the model to the image's size, or to the next that it takes, so that its planes have one size too."""
    feed = replace(target.feed, output_range=None)
    if isinstance(target, HubTarget) or feed.input_size:
        target.feed = feed
        return _answering(target, image)
    with suppress(TargetError):
        target.feed = replace(feed, input_size=image.shape[:2])
        return _answering(target, image)
    target.feed = replace(feed, input_size=padded_size(image.shape[:2], MULTIPLES[-1]))
    return _answering(target, image)


def _answering(target: LocalTarget, image: Pixels) -> Signature:
    size = target.feed.input_size or image.shape[:2]
    with target.explained(image):
        (outputs,) = target.outputs([image.clip(0, 1)], UNIT, target.feed)
        output = outputs[target.possible_answers(outputs, size)[0]]
        if is_vector(output):
            if not target.raw and (output.size < 2 or to_prediction(output).scores is None):
                raise InputError(f"{target.profile.name} gives neither a picture nor a score for each class")
            return Signature(image.shape[2], output.size)
        picture = as_image(output, size, target.feed)
        if target.raw:
            return Signature(image.shape[2], picture.shape[2], grid=picture.shape[:2])
        if not (scale := whole_scale(size, picture.shape[:2])):
            raise Unusable(f"answered with shape {list(output.shape)}", "that is no whole multiple of the image's size")
        return Signature(image.shape[2], picture.shape[2], scale)
