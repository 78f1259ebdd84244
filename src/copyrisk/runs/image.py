"""The part of `result.json` that only an image-to-image model has."""

from pydantic import BaseModel

DIFFERENCE_GAIN = 8  # of the difference pictures in `samples/`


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
