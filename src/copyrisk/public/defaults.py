"""The list of public models that every audit tries."""

import os
import shutil
import tomllib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from copyrisk.atomic import replacing
from copyrisk.errors import InputError, brief
from copyrisk.public.offers import Offer, opened
from copyrisk.public.signature import Signature
from copyrisk.runs.public import PublicTrial
from copyrisk.targets.download import from_hub
from copyrisk.targets.feed import only_feed

VARIABLE = "COPYRISK_PUBLIC_LIST"  # names a file to read in place of the one that ships


class Default(BaseModel, extra="forbid"):
    """One entry of `defaults.toml`, which describes the fields."""

    repository: str
    files: list[str]
    loader: str | None = None
    feed: dict[str, str] = {}
    task: str
    signature: Signature
    licence: str
    credit: str

    def fetch(self) -> Offer:
        name = self.loader or self.repository
        trial = PublicTrial(
            name=name, origin="default", outcome="unavailable", licence=self.licence, credit=self.credit
        )
        paths = []
        for file in self.files:
            if not (path := from_hub(self.repository, file)):
                return Offer(trial)
            paths.append(path)
        try:
            return Offer(trial, opened(self.loader or self._model_file(paths), only_feed(self.feed)))
        except InputError as error:
            return Offer(trial.model_copy(update={"outcome": "failed", "detail": str(error)}))

    def _model_file(self, paths: list[Path]) -> Path:
        """The Hub's cache holds links, and ONNX follows none to a model's weights, so several files are copied."""
        from huggingface_hub import cached_assets_path

        if len(paths) == 1:
            return paths[0]
        folder = cached_assets_path("copyrisk", self.repository)
        for path in paths:
            with replacing(folder / path.name) as partial:
                shutil.copyfile(path, partial)
        return folder / paths[0].name


class _List(BaseModel, extra="forbid"):
    model: list[Default] = []


def defaults() -> list[Default]:
    path = Path(os.environ.get(VARIABLE) or Path(__file__).with_name("defaults.toml"))
    try:
        return _List.model_validate(tomllib.loads(path.read_text(encoding="utf-8"))).model
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, ValidationError) as error:
        raise InputError(f"cannot read the list of public models {path}: {brief(error)}") from error
