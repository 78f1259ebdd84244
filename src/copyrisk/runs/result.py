"""`result.json`: what an audit found."""

import html
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, JsonValue, model_validator

from copyrisk.errors import InputError
from copyrisk.runs.classifier import ClassifierScores
from copyrisk.runs.curve import CurvePoint, Effort, Needed, Rung
from copyrisk.runs.defended import DefenceResult
from copyrisk.runs.image import ImageScores
from copyrisk.runs.public import PublicTrial
from copyrisk.runs.schema import FORMAT
from copyrisk.settings import VERDICTS, Verdict
from copyrisk.targets.feed import Feed


class Estimate(BaseModel):
    """A mean over held-out data with its 95 % interval, which is absent if there was too little."""

    metric: str
    value: float
    low: float | None
    high: float | None


class Baseline(BaseModel):
    name: str
    value: float


class Draw(BaseModel):
    """One copy, fitted to its own queries. `seconds` and `steps` are those of its whole climb."""

    fidelity: float
    queries: int
    seconds: float
    steps: int
    student: str
    notes: list[str]
    warnings: list[str] = []
    weakened: bool = False  # whether the attack lacked something that it normally has
    marked: float = 0  # the share of the first answer under a watermark that the attack found
    jpeg: int | None = None  # the quality, if it found JPEG
    device: str = "cpu"
    rungs: list[Rung] = []

    @property
    def climb(self) -> list[Rung]:
        """Before format 3, a copy had a single fit."""
        allowed = Effort(steps=max(self.steps, 1))
        return self.rungs or [Rung(queries=self.queries, seconds=self.seconds, steps=self.steps, allowed=allowed)]


class Result(BaseModel):
    """`queries` and `seconds` are what one copy cost. `run` is the folder, and is not stored."""

    format: int = FORMAT
    version: str | None = None  # of copyrisk; absent in format 1, like `created` and `fingerprint`
    created: datetime | None = None
    kind: str
    verdict: Verdict
    summary: str
    target: str
    fingerprint: str | None = None
    feed: Feed | None = None
    recipe: str
    queries: int
    evaluation_queries: int
    total_queries: int
    seconds: float
    threshold: float
    fidelity: Estimate
    baseline: Baseline
    gain: Estimate
    baselines: list[Baseline]
    draws: list[Draw]
    curve: list[CurvePoint] = []
    needed: Needed | None = None
    public: list[PublicTrial] = []
    rising: bool = False  # whether the curve ends short of the threshold while it is still going up
    price: float | None = None  # of one request
    images: ImageScores | None = None
    classifier: ClassifierScores | None = None
    details: JsonValue = None  # of a kind that has no field of its own
    defences: list[DefenceResult] = []
    recommendation: str | None = None
    warnings: list[str]
    assumptions: list[str]
    command: str
    run: Path = Field(default=Path(), exclude=True)

    @model_validator(mode="after")
    def _with_queries_needed(self) -> Self:
        if self.classifier and self.needed and self.classifier.queries_needed is None:
            self.classifier.queries_needed = self.needed.queries
        return self

    @property
    def report(self) -> Path:
        return self.run / "report.html"

    def fails(self, gate: Verdict) -> bool:
        """Whether the verdict is `gate` or one above it. Passing the threshold or being unscored fails every gate."""
        if gate not in VERDICTS:
            raise InputError(f"the gate must be one of {', '.join(VERDICTS)}")
        # The figures count too, since format 1 could call a copy that passed the threshold not-copied.
        passed = max(self.fidelity.value, self.baseline.value) >= self.threshold
        always = passed or self.verdict in ("copied", "no-query-needed", "unscored")
        return always or VERDICTS.index(self.verdict) <= VERDICTS.index(gate)

    def __str__(self) -> str:
        return f"{self.verdict}: {self.summary}"

    def __repr__(self) -> str:
        return f"<Result {self}>"

    def _repr_html_(self) -> str:
        page = html.escape(self.report.read_text(encoding="utf-8"))
        style = "width:100%;height:720px;border:0"
        return f'<iframe title="{self.verdict}" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
