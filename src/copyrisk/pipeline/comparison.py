"""Defences side by side, whatever the kind of model: each is measured once, and one may be recommended."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from copyrisk.defences.base import Defence
from copyrisk.defences.keyed import Keyed
from copyrisk.runs.defended import Attempt, DefenceResult
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Result
from copyrisk.runs.verdict import estimate

NAIVE = "ignores the defence"
# The least that a defence must take from the best attacker, and leave to honest users.
WORTH_DB, WORTH_SHARE, SERVED_SHARE = 1.0, 0.02, 0.99

Measure = Callable[[str, Any, str], DefenceResult]  # from a defence's name, itself, and the name of its work folder


def compared(result: Result, run: Run, defences: Mapping[str, Defence], measure: Measure) -> Result:
    found = []
    for number, (name, defence) in enumerate(defences.items(), 1):
        folder = f"defence-{number}"
        record = run.work(folder) / "defence.json"
        if not record.exists():
            if isinstance(defence, Keyed):  # fits under way may have been for a key that is gone
                shutil.rmtree(record.parent, ignore_errors=True)
            record.parent.mkdir(parents=True, exist_ok=True)
            run.write(record.relative_to(run.path), measure(name, defence, folder).model_dump_json())
        found.append(DefenceResult.model_validate_json(record.read_bytes()))
    return result.model_copy(update={"defences": found, "recommendation": _recommendation(result, found)})


def outcome(
    name: str, undefended: tuple[float, ArrayLike], attempts: Mapping[str, tuple[float, ArrayLike]], **fields: Any
) -> DefenceResult:
    """Each copy comes as its fidelity and its paired samples. The first attempt is the naive one."""
    value, samples = max(attempts.values(), key=lambda attempt: attempt[0])
    loss = estimate("", undefended[0] - value, np.subtract(undefended[1], samples))
    listed = [Attempt(attacker=attacker, value=attempt[0]) for attacker, attempt in attempts.items()]
    return DefenceResult(
        name=name, naive=listed[0].value, adaptive=value, attempts=listed, loss=loss.value, loss_low=loss.low, **fields
    )


def _recommendation(result: Result, found: Sequence[DefenceResult]) -> str:
    images, show = result.kind == "image", result.show
    least, fair = (WORTH_DB, result.threshold) if images else (WORTH_SHARE, SERVED_SHARE)
    gap = "{:.1f} dB".format if images else lambda share: f"{100 * share:.1f} points"
    protecting = [one for one in found if one.loss >= least and (one.loss_low or 0) > 0]
    # A defence is absurd if the copy is closer to the model than its own service is.
    worthy = [one for one in protecting if one.served >= max(fair, one.adaptive)]
    if not worthy:
        if not protecting:
            return f"None of these is worth it: none clearly costs an informed attacker as much as {gap(least)}."
        costs = ", ".join(f"{one.name} leaves them {show(one.served)}" for one in protecting)
        return f"None of these is worth it. Those that hinder an informed attacker cost honest users too much: {costs}."
    best = max(worthy, key=lambda one: one.loss)
    side = "still past" if best.adaptive >= result.threshold else "short of"
    scores = "" if images else f" of labels, their scores move by {best.distortion or 0:.2f}"
    return (
        f"The best of these is {best.name}: honest users stay at {show(best.served)}{scores}, and the best attacker "
        f"loses {gap(best.loss)}. That copy reaches {show(best.adaptive)}, {side} the threshold. This holds for "
        f"{result.queries:,} {'query' if result.queries == 1 else 'queries'}: more may undo it."
    )
