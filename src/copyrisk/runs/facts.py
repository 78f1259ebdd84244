"""What a run knows beside its answers. Each fact is one row of JSON in the ledger, read and written as its type."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from copyrisk.images.pixels import Ranges
from copyrisk.targets.feed import Feed

T = TypeVar("T")
Origin = Literal["local", "remote", "pairs"]


@dataclass(frozen=True)
class Fact(Generic[T]):
    name: str
    type: Any


KIND: Fact[str] = Fact("kind", str)  # set once the first answer has shown it
RECOGNISED: Fact[bool] = Fact("recognised", bool)  # whether more answers, or the user, have settled the kind
SOURCE: Fact[Origin] = Fact("source", Origin)
GENERATED: Fact[bool] = Fact("generated", bool)  # whether the attack had only made pictures
RANGES: Fact[Ranges] = Fact("ranges", Ranges)  # of the queries
FEED: Fact[Feed] = Fact("feed", Feed)
NOISE: Fact[float] = Fact("noise", float)  # how far apart the target's two answers to one query were
ADAPTIVE: Fact[bool] = Fact("adaptive", bool)  # whether the fit may have chosen the queries, or their number
CHECKED: Fact[bool] = Fact("checked", bool)  # whether the test answers were found fit to judge, or vouched for
GATHERED: Fact[bool] = Fact("gathered", bool)  # whether every answer is in
WARNINGS: Fact[list[str]] = Fact("warnings", list[str])


def waited(part: str) -> Fact[float]:
    """The seconds spent on buying and storing a part's answers."""
    return Fact(f"{part} waited", float)
