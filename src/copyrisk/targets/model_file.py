"""What the adapters for a model's file share: a declared shape, a fixed batch, and a feed that may be unstated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from copyrisk.targets.base import Profile
from copyrisk.targets.feed import Feed
from copyrisk.targets.fingerprint import of_files
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.outputs import Outputs, named
from copyrisk.targets.preprocessing import declared, with_axes
from copyrisk.targets.stated.beside import stated_beside

Shape = Sequence[int | None]

BATCH = 256


def shaped_target(model: Callable[[Tensor], Any], shape: Shape, profile: Profile) -> LocalTarget:
    """A target for a model that declares its input's shape, with None for a free size."""
    axes, channels, feed = declared(shape, profile.feed or Feed())
    batch = shape[0] if axes.startswith("N") else 1

    def run(x: Tensor) -> Outputs:
        spare = (batch or len(x)) - len(x)
        outputs = named(model(with_axes(torch.cat([x, x[:1].expand(spare, -1, -1, -1)]), axes)))
        return {name: output[: len(x)] if spare and output.ndim else output for name, output in outputs.items()}

    return LocalTarget(run, replace(profile, channels=channels, batch=batch or profile.batch, feed=feed))


def file_target(path: Path, model: Callable[[Tensor], Any], shape: Shape, given: Feed, stated: Feed) -> LocalTarget:
    """The user's options go before the file's own shape and what it has `stated`, and those before a file beside it."""
    beside, notes = stated_beside(path, given.over(stated))
    feed = declared(shape, given)[2].over(stated).over(beside)
    target = shaped_target(model, shape, Profile(path.name, of_files([path]), batch=BATCH, feed=feed, exact=True))
    target.notes, target.feed_in_doubt = notes, True
    return target
