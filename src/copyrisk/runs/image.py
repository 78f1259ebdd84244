"""The part of `result.json` that only an image-to-image model has."""

from pydantic import BaseModel

DIFFERENCE_GAIN = 8  # of the difference pictures in `samples/`
FLIP_TESTS, FLIP_SIDE = 12, 256  # FLIP is slow, so it is taken on centres of this size, of the first test images.


class Point(BaseModel):
    seconds: float
    value: float


class Quality(BaseModel):
    psnr: float
    ssim: float | None  # absent for images under 11 pixels a side


class Truth(BaseModel):
    """Against the clean images."""

    target: Quality
    copied: Quality


class Effect(BaseModel):
    """What the model does beyond handing back its input, enlarged bicubically if need be, and the share reproduced.

    A share is 0 for doing nothing, 1 for a perfect copy, and absent if the effect is too small to see.
    """

    size: float  # the root mean square of the change, where white is 1
    copied: float | None
    baseline: float | None


class Flip(BaseModel):
    """The perceptual distance to the target's answers, from 0 for no visible difference to 1."""

    copied: float
    baseline: float


class TestImage(Quality):
    name: str
    baseline: float
    region: tuple[int, int, int, int] | None = None  # top, left, height and width, if not the whole answer


class Sample(BaseModel):
    """A test image whose pictures are in `samples/`, as scored for the first draw."""

    rank: str
    name: str
    psnr: float


class ImageScores(BaseModel):
    scale: int
    input_channels: int
    output_channels: int
    peak: float
    ssim: float | None
    truth: Truth | None
    tests: list[TestImage]
    curve: list[Point]
    samples: list[Sample]
    unmarked: float | None = None  # the fidelity outside what looks like a watermark, if the test answers show one
    effect: Effect | None = None
    flip: Flip | None = None  # absent for answers that are neither grey nor colour
