"""`watch.json`: what a log shows."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field


class ClientFinding(BaseModel):
    client: str
    requests: int
    flagged: bool  # whether its pictures look made or foreign
    reasons: list[str]
    pictures: int  # different paths among its requests
    examined: int  # of those, which were looked at; 0 if there were too few to judge
    could_copy: bool | None  # whether it holds as many answers as the audit needed; absent without an audit
    first: str  # the times of its first and last lines, as the log gives them
    last: str


class SkippedLine(BaseModel):
    line: int
    reason: str


class Quota(BaseModel):
    """The most answers that a client may get in all, and how many unflagged clients have had more."""

    requests: int
    clients_above: int
    matters: bool


class Watched(BaseModel):
    version: str
    created: datetime
    log: str
    summary: str
    requests: int
    clients: list[ClientFinding]
    needed: int | None  # answers for a copy, by the audit
    quota: Quota | None
    skipped: int  # lines
    skipped_lines: list[SkippedLine]  # the first thousand
    warnings: list[str]
    folder: Path = Field(default=Path(), exclude=True)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __str__(self) -> str:
        return self.summary
