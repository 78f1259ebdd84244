"""What every training loop shares: its budget, its checkpoint and its snapshots."""

import importlib
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from copyrisk.atomic import replacing
from copyrisk.progress import Progress

# torch's optimisers import this on first use. That is start-up, and no part of the first fit.
importlib.import_module("torch._dynamo")

CHECKPOINT_SECONDS = 4.0


@dataclass(frozen=True)
class Budget:
    """One of the two is set."""

    seconds: float | None = None
    steps: int | None = None


class Fitting:
    """One fit. Its clock starts when it is made, and runs on from the checkpoint in `folder` if there is one.

    `memo` is for a recipe's own tensors and numbers, and is checkpointed too. `reserve` is the time that
    the recipe needs after its last step.
    """

    def __init__(self, budget: Budget, folder: Path, seed: int, progress: Progress, stage: str) -> None:
        self.budget, self.folder, self.seed = budget, folder, seed
        self.step, self.reserve = 0, 0.0
        self.memo: dict[str, Any] = {}
        self._progress, self._stage = progress, stage
        self._start = time.perf_counter()
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The clock stands still inside, as while the target is being waited for."""
        seconds = self.seconds
        try:
            yield
        finally:
            self._start = time.perf_counter() - seconds

    def steps(self, stateful: Mapping[str, Any]) -> Iterator[float]:
        """Yield the fraction of the budget that is spent, once for each step, until none is left.

        `stateful` names all that has a `state_dict`. The random generator is seeded anew for each step, so
        a resumed fit is the same as one never interrupted.
        """
        checkpoint = self.folder / "checkpoint.pt"
        if checkpoint.exists():
            saved = _load(checkpoint)
            for name, part in stateful.items():
                part.load_state_dict(saved["parts"][name])
            self.step, self.memo, self._start = (
                saved["step"],
                saved["memo"],
                time.perf_counter() - saved["seconds"],
            )
        due, pace = self.seconds + CHECKPOINT_SECONDS, 0.0
        while (done := self._spent(pace)) < 1:
            self._progress(self._stage, done)
            began = self.seconds
            seed_all(self.seed * 2**24 + self.step * 7919)
            yield done
            self.step += 1
            now = self.seconds
            pace = 0.8 * pace + 0.2 * (now - began) if pace else now - began
            if now > due:
                parts = {name: part.state_dict() for name, part in stateful.items()}
                _save({"parts": parts, "step": self.step, "memo": self.memo, "seconds": now}, checkpoint)
                due = self.seconds + max(CHECKPOINT_SECONDS, 100 * (self.seconds - now))

    def snapshot(self, weights: Mapping[str, Tensor]) -> None:
        """Keep the model as it is now, to be scored after the fit for the curve of fidelity against time."""
        _save({"seconds": self.seconds, "weights": weights}, self.folder / f"step-{self.step:09}.pt")

    def _spent(self, pace: float) -> float:
        if self.budget.steps:
            return self.step / self.budget.steps
        assert self.budget.seconds
        return self.seconds / max(self.budget.seconds - self.reserve - 1.5 * pace, 1e-9)


def snapshots(folder: Path) -> list[tuple[float, dict[str, Tensor]]]:
    saved = [_load(path) for path in sorted(folder.glob("step-*.pt"))]
    return sorted(((one["seconds"], one["weights"]) for one in saved), key=lambda one: one[0])


def passes(marks: Sequence[float], done: float, memo: dict[str, Any]) -> bool:
    """True once for each of `marks` that the fraction `done` has reached since the last call."""
    reached, before = sum(done >= mark for mark in marks), memo.get("marks", 0)
    memo["marks"] = max(reached, before)
    return bool(reached > before)


def seed_all(seed: int) -> None:
    # torch.manual_seed also records a stack trace for CUDA's lazy start, which is slow in a loop.
    torch.default_generator.manual_seed(seed + (seed >> 32))
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


def scale_rates(optimisers: Sequence[torch.optim.Optimizer], factor: float | Tensor) -> None:
    """Schedules here follow the budget that is spent, which no stepping scheduler can."""
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = optimiser.defaults["lr"] * factor


def _save(state: dict[str, Any], path: Path) -> None:
    buffer = BytesIO()  # so that a full disk is an OSError, and not an error of torch's own
    torch.save(state, buffer)
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def _load(path: Path) -> Any:
    return torch.load(path, map_location="cpu", weights_only=True)
