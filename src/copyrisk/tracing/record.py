"""`compare.json`: what a comparison found, with all that is needed to check it but the key."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from copyrisk.defences.evidence import Evidence

Finding = Literal["same-model", "marked", "no-evidence"]


class Traced(BaseModel):
    customer: str
    p_value: float


class Likeness(BaseModel):
    name: str
    value: float


class Comparison(BaseModel):
    """Every p-value is corrected for all customers, all tests, and each time that this suspect was tested."""

    version: str
    created: datetime
    finding: Finding
    p_value: float | None  # the least; absent if no mark was looked for
    customer: str | None  # whose it is, if the finding is `marked` and customers were named
    summary: str
    kind: str
    model: str
    model_fingerprint: str
    suspect: str
    suspect_fingerprint: str
    requests: int  # answers of the suspect's that were used
    served_again: str | None  # how its answers were made from the model's, if they were
    traced: list[Traced]  # every customer whose mark is convincing, the clearest first
    customers: int
    customers_digest: str
    commitment: str | None  # to the key
    times_tested: int
    likeness: list[Likeness]  # to the model, of the suspect and then of each public model; empty without those
    method: str
    evidence: list[Evidence]
    warnings: list[str]
    folder: Path = Field(default=Path(), exclude=True)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __str__(self) -> str:
        return f"{self.finding}: {self.summary}"

    def __repr__(self) -> str:
        return f"<Comparison {self}>"
