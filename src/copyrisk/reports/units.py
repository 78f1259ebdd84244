"""How a measure's values are written."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    symbol: str = ""
    difference: str = ""  # the symbol for a difference between two values
    factor: int = 1  # from stored values to shown ones
    digits: int = 3

    def number(self, value: float, sign: str = "") -> str:
        return f"{self.factor * value:{sign}.{self.digits}f}"

    def show(self, value: float) -> str:
        return f"{self.number(value)} {self.symbol}".strip()

    def gap(self, value: float, sign: str = "") -> str:
        return f"{self.number(value, sign)} {self.difference}".strip()


DECIBELS, PER_CENT = Unit("dB", "dB", digits=2), Unit("%", "points", 100, 1)
