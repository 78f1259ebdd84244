"""The public models that a user names: files, folders of them, names on a hub, modules and functions."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from copyrisk.errors import InputError
from copyrisk.runs.public import PublicTrial
from copyrisk.settings import Public
from copyrisk.targets.feed import Feed
from copyrisk.targets.load import FILE_SUFFIXES, open_target
from copyrisk.targets.local import LocalTarget


@dataclass(frozen=True)
class Offer:
    """`trial` is what the result says of it until it has been tried. What could not be opened has no `target`."""

    trial: PublicTrial
    target: LocalTarget | None = None


def offers(model: Public) -> list[Offer]:
    """Raises `InputError` for a model that cannot be opened, or a folder that holds none."""
    if isinstance(model, str) and "://" in model:
        raise InputError("--public takes a model that anyone can download, so download it and give its file, not a URL")
    folder = Path(model).expanduser() if isinstance(model, str | os.PathLike) else None
    if folder is None or not folder.is_dir():
        target = opened(model)
        return [Offer(PublicTrial(name=target.profile.name, origin="named", outcome="unsuitable"), target)]
    found = [_member(path, folder) for path in _members(folder)]
    if not any(offer.target for offer in found):
        reason = next((f": {offer.trial.detail}" for offer in found if offer.trial.detail), "")
        raise InputError(f"--public: the folder {folder} holds no model that can be opened{reason}")
    return found


def opened(model: Public, feed: Feed | None = None) -> LocalTarget:
    try:
        target = open_target(model, feed)
    except InputError as error:
        raise InputError(f"--public: {str(error).removeprefix('the target ')}") from error
    assert isinstance(target, LocalTarget)
    return target


def _members(folder: Path) -> Iterator[Path]:
    """Its files at any depth. A folder that holds a Hugging Face model counts as one."""
    if (folder / "config.json").is_file() and (folder / "model.safetensors").is_file():
        yield folder
        return
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            yield from _members(path) if path.is_dir() and not path.is_symlink() else [path]


def _member(path: Path, folder: Path) -> Offer:
    """Python files are not run unless they are named."""
    name = path.resolve().name if path == folder else path.relative_to(folder).as_posix()
    trial = PublicTrial(name=name, origin="folder", outcome="no-model")
    if not (path.is_dir() or path.suffix.lower() in set(FILE_SUFFIXES) - {".py"}):
        return Offer(trial)
    try:
        target = open_target(f"hf:{path}" if path.is_dir() else path)
    except InputError as error:
        return Offer(trial.model_copy(update={"outcome": "failed", "detail": str(error)}))
    assert isinstance(target, LocalTarget)
    return Offer(trial.model_copy(update={"outcome": "unsuitable"}), target)
