"""How a model is fed, and how its output is read."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Feed:
    """The defaults are float N×C×H×W in [0, 1], in RGB order, both into the model and out of it."""

    input_range: tuple[float, float] = (0, 1)
    layout: Literal["NCHW", "NHWC"] = "NCHW"
    size: tuple[int, int] | None = None  # height and width, if the model takes no other
    output_range: tuple[float, float] = (0, 1)

    def __str__(self) -> str:
        size = f" at {self.size[0]}×{self.size[1]}" if self.size else ""
        return f"{self.layout}{size}, with values from {self.input_range[0]:g} to {self.input_range[1]:g}"
