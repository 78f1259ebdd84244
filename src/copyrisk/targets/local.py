"""A model in this process: a function from float N×C×H×W in [0, 1] to images or class scores."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from copyrisk.errors import CopyriskError, TargetError, brief
from copyrisk.images.pixels import Pixels, Range, Ranges, size_text
from copyrisk.targets.base import Prediction, Profile, Reply, Target
from copyrisk.targets.feed import Feed
from copyrisk.tensors import MULTIPLES, run_padded, to_array, to_tensor, whole_scale

SIZE_COMPLAINT = re.compile(r"size|shape|dimension|divisible|multiple|broadcast", re.IGNORECASE)


class LocalTarget(Target):
    """`module` is the network itself, where there is one, for the `same` student's architecture."""

    def __init__(self, model: Callable[[Tensor], Any], profile: Profile, module: nn.Module | None = None):
        self.profile, self.module = replace(profile, feed=profile.feed or Feed()), module
        self._model = model
        self._multiple = 1

    def ask(self, queries: Sequence[Pixels], ranges: Ranges) -> list[Reply]:
        levels = [ranges.of(query) for query in queries]
        x = torch.cat([to_tensor(level.to_unit(query)) for level, query in zip(levels, queries, strict=True)])
        try:
            y = self.run(x)
        except CopyriskError:
            raise
        except (Exception, SystemExit) as error:
            asked = f"{size_text(queries[0])} with {x.shape[1]} channels"
            cause = f"{type(error).__name__}: {brief(error)}"
            raise TargetError(f"{self.profile.name} failed on an image of {asked}: {cause}") from error
        if not y.isfinite().all():
            raise TargetError(f"{self.profile.name} answered with NaN or infinity")
        if y.ndim == 0 or len(y) != len(x):
            raise TargetError(f"{self.profile.name} answered {len(x)} images with shape {tuple(y.shape)}")
        if y[0].numel() == max(y.shape[1:], default=1):
            return [Reply(_prediction(row.flatten())) for row in y]
        self._check_images(x, y)
        notes = (f"The model needs sizes in multiples of {self._multiple}: others were padded and cropped.",)
        return [
            Reply(_stored(answer, level), notes * (self._multiple > 1))
            for answer, level in zip(y.split(1), levels, strict=True)
        ]

    def run(self, x: Tensor) -> Tensor:
        """At the image's own size if the model takes it, else with the least padding that it does take."""
        sizes = {tuple(-side % m for side in x.shape[2:]): m for m in MULTIPLES[::-1] if m >= self._multiple}
        failures: list[Tensor | Exception] = []
        for multiple in sorted(sizes.values()):
            try:
                y = run_padded(self._call, x, multiple)
            except Exception as error:
                failures.append(error)
                if not SIZE_COMPLAINT.search(str(error)):
                    break
            else:
                if y.ndim != 4 or y.shape[2:] == (1, 1) or whole_scale(x, y):
                    self._multiple = multiple
                    return y
                failures.append(y)
        if isinstance(failures[0], Exception):
            raise failures[0]
        return failures[0]

    def _call(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            y = self._model(x.clone(memory_format=torch.contiguous_format))
        if not isinstance(y, Tensor | np.ndarray):
            raise TargetError(f"{self.profile.name} returned a {type(y).__name__}, not a tensor or an array")
        return torch.as_tensor(y).detach().cpu()

    def _check_images(self, x: Tensor, y: Tensor) -> None:
        if not whole_scale(x, y):
            raise TargetError(
                f"{self.profile.name} answered shape {tuple(x.shape)} with shape {tuple(y.shape)}: "
                "an answer must be N×C×H×W, at the query's size or a whole multiple of it"
            )
        if y.dtype != torch.uint8 and (y > 2 * max(float(x.max()), 1)).float().mean() > 0.5:
            raise TargetError(
                f"{self.profile.name} answered with values up to {float(y.max()):.4g}, where white is 1: "
                "wrap it in a file.py:name that scales them"
            )


def _stored(answer: Tensor, levels: Range) -> Pixels:
    unit = to_array(answer)
    return levels.from_unit(unit / 255 if answer.dtype == torch.uint8 else unit)


def _prediction(row: Tensor) -> Prediction:
    if not row.is_floating_point() and len(row) == 1:
        return Prediction(labels=(str(int(row)),))
    return Prediction(scores=row.float().numpy())
