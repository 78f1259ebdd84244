"""The tensor contract of an image student.

A student takes float N×`inputs`×H×W in [0, 1] and returns N×`outputs`×(`scale`·H)×(`scale`·W).
"""

from dataclasses import dataclass

TILE = 384  # pixels a side of the pieces that a large image is cut into, unless a network has its own `tile`


@dataclass(frozen=True)
class Geometry:
    inputs: int
    outputs: int
    scale: int = 1
    alpha: bool = False  # whether the last output is transparency


def round_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple
