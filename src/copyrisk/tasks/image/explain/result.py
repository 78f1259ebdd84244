"""`explain.json`, and the folder that holds it."""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from copyrisk.errors import InputError
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Estimate
from copyrisk.runs.schema import FORMAT
from copyrisk.settings import Size
from copyrisk.tasks.image.explain.receptive_field import ReceptiveField


class Candidate(BaseModel):
    """One of the user's images, as it would be sent. `extremes` says why its picture is in `samples/`."""

    name: str
    size: Size
    entropy: float
    similarity: float
    extremes: list[str] = []


class QuerySize(BaseModel):
    """How many examples of the target's whole field one query holds."""

    size: Size  # before degradation
    sent: Size
    overlapping: int
    separate: int


class Explanation(BaseModel):
    """A field is None where it could not be measured. `folder` and `sent` belong to one call, and are not stored."""

    format: int = FORMAT
    target: str
    summary: str
    target_field: ReceptiveField | None
    copy_field: ReceptiveField | None
    window: int
    least_pixels: int | None
    query_sizes: list[QuerySize]
    candidates: list[Candidate]
    fidelity: Estimate
    probes: int
    probe_queries: int
    copy_queries: int
    warnings: list[str]
    assumptions: list[str]
    command: str
    folder: Path = Field(default=Path(), exclude=True)
    sent: int = Field(default=0, exclude=True)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __str__(self) -> str:
        return self.summary

    def __repr__(self) -> str:
        return f"<Explanation {self}>"


class Folder(Run):
    """It is claimed, locked and resumed as an audit's is."""

    FILES = ("explain.json", "fields.npz", "audit", *Run.FILES)

    @property
    def finished(self) -> bool:
        return self.record.exists() or super().finished

    @property
    def record(self) -> Path:
        return self.path / "explain.json"

    @property
    def audit(self) -> Run:
        """Of its own copy."""
        return Run(self.path / "audit")

    @property
    def maps(self) -> Path:
        return self.path / "fields.npz"

    def explanation(self) -> Explanation:
        try:
            return Explanation.model_validate_json(self.record.read_bytes()).model_copy(update={"folder": self.path})
        except ValidationError:
            raise InputError(f"{self.record} is damaged: delete it and repeat the command") from None

    def refusal(self, changed: str) -> str:
        held = (
            f"an explanation with different {changed}" if "probes" in self.manifest().identity.options else "an audit"
        )
        return f"{self.path} holds {held}: choose another --out, or add --fresh to set it aside"
