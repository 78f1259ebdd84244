"""The tensor contract of an image student.

A student takes float N×`inputs`×H×W in [0, 1] and returns N×`outputs`×(`scale`·H)×(`scale`·W).
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Geometry:
    inputs: int
    outputs: int
    scale: int = 1
