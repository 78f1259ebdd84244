"""The memory that a fit adds: on a GPU, or else in this process on Linux."""

import ctypes
import re
from contextlib import suppress
from pathlib import Path

import torch

from copyrisk.devices import current_device
from copyrisk.progress import FittingStage, Progress

PROCESS = Path("/proc/self")


class Gauge:
    """Stands in for `progress`, whose stages tell when the fit is under way. `mebibytes` is None if unknown."""

    def __init__(self, progress: Progress) -> None:
        self.mebibytes: float | None = None
        self._progress = progress
        self._before: int | None = None

    def __call__(self, stage: str, done: float) -> None:
        self._progress(stage, done)
        with suppress(OSError):
            if self._before is None and isinstance(stage, FittingStage):
                _forget_peak()
                self._before = _peak()
            elif self._before is not None and self.mebibytes is None and not isinstance(stage, FittingStage):
                self.mebibytes = (_peak() - self._before) / 2**20


def _forget_peak() -> None:
    if current_device().type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        return
    (PROCESS / "status").stat()
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # or the fit would fill, unseen, what earlier cells have freed
    (PROCESS / "clear_refs").write_text("5")


def _peak() -> int:
    if current_device().type == "cuda":
        return torch.cuda.max_memory_allocated()
    if not (match := re.search(r"VmHWM:\s*(\d+) kB", (PROCESS / "status").read_text())):
        raise OSError("this kernel does not report peak memory")
    return int(match[1]) * 1024
