"""`run.json`: what a run is an audit of."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Self

from pydantic import BaseModel, JsonValue, field_validator, model_validator

from copyrisk.runs.migration import migrate_identity
from copyrisk.runs.schema import FORMAT


class Identity(BaseModel, frozen=True):
    """All that affects a result, and nothing else. The model and the images are known by digests."""

    target: str | None = None
    side_files: str | None = None  # of the target's weights, where they lie beside its own file
    images: str | None = None
    test: str | None = None
    options: dict[str, JsonValue] = {}  # the settings, and digests of the files and functions that they name
    reuse: "Identity | None" = None

    @field_validator("options", mode="before")
    @classmethod
    def _as_json(cls, options: dict[str, Any]) -> Any:
        return json.loads(json.dumps(options))

    def with_options(self, options: dict[str, Any]) -> "Identity":
        return Identity.model_validate(dict(self) | {"options": self.options | options})

    def differences(self, held: "Identity") -> list[str]:
        """The names of what differs. Format 1 has no digest of side files, so those count only if both have one."""
        names = [name for name in ("target", "images", "test") if getattr(self, name) != getattr(held, name)]
        if self.side_files and held.side_files and self.side_files != held.side_files:
            names.append("target")
        names += [name for name in self.options | held.options if self.options.get(name) != held.options.get(name)]
        if self.reuse.differences(held.reuse) if self.reuse and held.reuse else self.reuse != held.reuse:
            names.append("reuse")
        return list(dict.fromkeys(names))


class Manifest(BaseModel):
    """`version` and `created` tell of the run's start, and are absent from one that began in format 1."""

    copyrisk_format: int
    version: str | None = None
    created: datetime | None = None
    target: str
    identity: Identity

    @classmethod
    def new(cls, target: str, identity: Identity) -> Self:
        return cls(copyrisk_format=FORMAT, target=target, identity=identity, **stamp())

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("copyrisk_format") == 1 and isinstance(data.get("identity"), dict):
            return data | {"identity": migrate_identity(data["identity"])}
        return data


def stamp() -> dict[str, Any]:
    """The fields that say which copyrisk wrote a record, and when."""
    return {"version": version("copyrisk"), "created": datetime.now(UTC).replace(microsecond=0)}
