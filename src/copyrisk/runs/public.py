"""What became of each public model in an audit."""

from typing import Literal

from pydantic import BaseModel

Outcome = Literal["used", "unsuitable", "unavailable", "failed", "no-model"]


class PublicTrial(BaseModel):
    """`used` means that the task was handed the model, and `unavailable` that it could not be downloaded."""

    name: str
    origin: Literal["named", "folder", "default"]
    outcome: Outcome
    detail: str = ""  # how it was fed, or why it was not used
    licence: str | None = None  # of a default, like `credit`
    credit: str | None = None
