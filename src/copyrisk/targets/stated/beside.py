"""The feed that a file beside a model's file states."""

from pathlib import Path

from copyrisk.targets.feed import Feed
from copyrisk.targets.stated.bioimageio import description_beside, from_description
from copyrisk.targets.stated.preprocessor import from_preprocessor_file, preprocessor_beside


def stated_beside(model: Path, given: Feed) -> tuple[Feed, tuple[str, ...]]:
    """The feed, and a note that names its source. Nothing is read once the user has given the scaling."""
    if given.scaled:
        return Feed(), ()
    for find, read in ((description_beside, from_description), (preprocessor_beside, from_preprocessor_file)):
        if path := find(model):
            return read(path), (f"How the model is fed was read from {path.name}.",)
    return Feed(), ()
