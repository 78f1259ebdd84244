"""What an attack may spend, and the training loop that keeps to it."""

import importlib
import math
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import TypeAdapter
from torch import Tensor

from copyrisk.atomic import replacing
from copyrisk.errors import InputError
from copyrisk.progress import FITTING, Progress, silent

# torch's optimisers import this on first use. That is start-up, and no part of the first fit.
importlib.import_module("torch._dynamo")

CHECKPOINT_SECONDS = 4.0

T = TypeVar("T")


class State:
    """A base for a recipe's own tensors and numbers, so that they can be checkpointed like a network's."""

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        vars(self).update(saved)


@dataclass
class Milestones(State):
    """Fractions of the budget at which something is due."""

    fractions: Sequence[float]
    passed: int = 0

    def reached(self, done: float) -> bool:
        """Whether `done` has passed any since the last call."""
        before, self.passed = self.passed, max(self.passed, sum(done >= mark for mark in self.fractions))
        return self.passed > before


@dataclass(frozen=True)
class FirstFit:
    """The undefended fit that a fit against a defence repeats."""

    folder: Path  # that its rungs shared
    steps: int  # of the same rung
    rows: Sequence[int]  # which of its answered queries the repeat has, counted from 0


@dataclass(frozen=True)
class Top:
    """The limits of a whole climb."""

    queries: int
    seconds: float | None
    steps: int | None


@dataclass
class Budget:
    """The limits of one fit. At most one of `seconds` and `steps` is set, and the clock starts when this is made."""

    queries: int
    seconds: float | None
    steps: int | None
    seed: int
    folder: Path  # for checkpoints and whatever else a resumed fit needs
    progress: Progress = silent
    stage: str = FITTING
    first_fit: FirstFit | None = None
    previous: Path | None = None  # the stored copy of the rung below
    below: int = 0  # the queries that it was fitted to
    common: Path | None = None  # the folder that the rungs of a climb share
    limits: Top | None = None  # of the climb
    whole: "Budget | None" = None  # of which this is a part
    most: int | None = None  # steps, whatever else is left
    step: int = 0  # how many have been taken
    reserve: float = 0  # the seconds that the recipe needs after its last step
    _start: float = field(default_factory=time.perf_counter, repr=False)

    def __post_init__(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    @property
    def climb(self) -> Path:
        return self.common or self.folder

    @property
    def top(self) -> Top:
        return self.limits or Top(self.queries, self.seconds, self.steps)

    @property
    def shared(self) -> Path:
        """The folder for what does not depend on the answers, which fits against defences take from the first."""
        return self.first_fit.folder if self.first_fit else self.climb

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The clock stands still inside, as while the target is being waited for."""
        elapsed = self.elapsed
        try:
            yield
        finally:
            self._start = time.perf_counter() - elapsed

    @contextmanager
    def part(self, name: str, share: float = 1, cost: float = 1, most: int | None = None) -> Iterator["Budget"]:
        """A budget for one stage of a fit, with a share of what is left. One of its steps counts as `cost` of these.

        It ends after `most` of its steps at the latest. A resumed fit goes through all its parts again, and a loop that
        had ended then only restores what it left.
        """
        before, spent = self.elapsed, self._spent(0)
        seconds = self.seconds and max((self.seconds - self.reserve - before) * share, 1e-6)
        steps = None if self.steps is None else math.ceil(max(self.steps - self.step, 0) * share / cost)

        def progress(stage: str, done: float) -> None:
            self.progress(stage, spent + (1 - spent) * share * done)

        seed = (self.seed + zlib.crc32(name.encode())) % 2**32
        part = Budget(
            self.queries, seconds, steps, seed, self.folder / name, progress, self.stage, whole=self, most=most
        )
        seed_all(seed)
        yield part
        seed_all(seed + 1)  # What follows must not depend on how many of its steps this process has taken.
        self.step += round(part.step * cost)
        self._start = time.perf_counter() - before - part.elapsed

    def plan(self, kind: type[T], make: Callable[[], T]) -> T:
        """A plan is made once and stored. It may rest on the machine, and the fit may be resumed on another."""
        return _decided(self.shared / "plan.json", kind, make)

    def decide(self, name: str, kind: type[T], make: Callable[[], T]) -> T:
        """Like `plan`, for a choice that holds for this fit alone."""
        return _decided(self.folder / f"{name}.json", kind, make)

    def loop(
        self, stateful: Mapping[str, Any] | None = None, restored: Callable[[], None] = lambda: None
    ) -> Iterator[float]:
        """Yield the fraction of the budget that is spent, once for each step, until none is left.

        `stateful` names all that has a `state_dict`. It is checkpointed, and the random generator is seeded anew for
        each step, so that a resumed fit is the same as one that was never interrupted. `restored` is called
        when a checkpoint has been loaded.
        """
        checkpoint = self.folder / "checkpoint.pt"
        if stateful and checkpoint.exists():
            saved = _load(checkpoint)
            for name, part in stateful.items():
                _restore(part, saved["parts"][name])
            self.step, self._start = saved["step"], time.perf_counter() - saved["seconds"]
            restored()
            if saved.get("ended"):
                return

        def save(ended: bool) -> None:
            parts = {name: part.state_dict() for name, part in (stateful or {}).items()}
            _save({"parts": parts, "step": self.step, "seconds": self.elapsed, "ended": ended}, checkpoint)

        due, pace = self.elapsed + CHECKPOINT_SECONDS, 0.0
        while (done := self._spent(pace)) < 1:
            self.progress(self.stage, done)
            began = self.elapsed
            seed_all(self.seed * 2**24 + self.step * 7919)
            yield done
            self.step += 1
            now = self.elapsed
            pace = 0.8 * pace + 0.2 * (now - began) if pace else now - began
            if stateful and now > due:
                save(ended=False)
                due = self.elapsed + max(CHECKPOINT_SECONDS, 100 * (self.elapsed - now))
        if stateful and self.whole and self.step:
            save(ended=True)

    def snapshot(self, weights: Mapping[str, Tensor]) -> None:
        """Keep the model as it is now, to be scored after the fit for the curve of fidelity against time."""
        fit = self.whole or self
        _save({"seconds": fit.elapsed, "weights": weights}, fit.folder / f"step-{self.step:09}.pt")

    def _spent(self, pace: float) -> float:
        capped = self.step / self.most if self.most else 0
        if self.steps is not None:
            return max(self.step / self.steps, capped) if self.steps else 1
        assert self.seconds
        return max(self.elapsed / max(self.seconds - self.reserve - 1.5 * pace, 1e-9), capped)


def snapshots(folder: Path) -> list[tuple[float, dict[str, Tensor]]]:
    saved = [_load(path) for path in sorted(folder.glob("step-*.pt"))]
    return sorted(((one["seconds"], one["weights"]) for one in saved), key=lambda one: one[0])


def seed_all(seed: int) -> None:
    # torch.manual_seed also records a stack trace for CUDA's lazy start, which is slow in a loop.
    torch.default_generator.manual_seed(seed + (seed >> 32))
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
    elif torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


def scale_rates(optimisers: Sequence[torch.optim.Optimizer], factor: float | Tensor) -> None:
    """Schedules here follow the budget that is spent, which no stepping scheduler can."""
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = optimiser.defaults["lr"] * factor


def _decided(path: Path, kind: type[T], make: Callable[[], T]) -> T:
    adapter = TypeAdapter(kind)
    if not path.exists():
        with replacing(path) as partial:
            partial.write_bytes(adapter.dump_json(make()))
    return adapter.validate_json(path.read_bytes())


def _restore(part: Any, saved: dict[str, Any]) -> None:
    if isinstance(part, torch.optim.Optimizer):  # Its settings suit the present device, so only its state is taken.
        saved = saved | {"param_groups": part.state_dict()["param_groups"]}
    part.load_state_dict(saved)


def _save(state: dict[str, Any], path: Path) -> None:
    buffer = BytesIO()  # This makes a full disk an OSError, and not an error of torch's own.
    torch.save(state, buffer)
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def _load(path: Path) -> Any:
    data = BytesIO(path.read_bytes())
    try:
        return torch.load(data, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many types on a damaged file.
        raise InputError(f"{path} is damaged: delete it and repeat the command") from error
