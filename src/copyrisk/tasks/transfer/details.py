"""`details` in the `result.json` of these kinds. They are those of the first draw."""

from pydantic import BaseModel


class Beside(BaseModel):
    """A second measure, which has no part in the verdict."""

    copied: float
    baseline: float


class Row(BaseModel):
    """A class, a tag, a number or a backbone. `tests` counts the test images that it appears in."""

    name: str
    tests: int
    value: float


class Picture(BaseModel):
    file: str  # in `samples/`
    caption: str


class Sample(BaseModel):
    name: str
    value: float | None  # the measure on this image alone
    pictures: list[Picture]


class Details(BaseModel):
    size: tuple[int, int]  # that the copy takes
    tests: int
    beside: dict[str, Beside] = {}
    rows: list[Row] = []
    samples: list[Sample] = []
