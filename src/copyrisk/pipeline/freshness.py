"""Whether a target answers alike: twice in one run, and again when the run is resumed or its verdict is read."""

import math
from collections import Counter

import numpy as np
from scipy.special import fdtri

from copyrisk.errors import InputError, TargetError
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.progress import silent
from copyrisk.runs import facts
from copyrisk.runs.folder import Run
from copyrisk.runs.ledger import Ledger
from copyrisk.runs.parts import CHECK, REPEAT
from copyrisk.runs.store import Exchange, Query, Store
from copyrisk.targets.base import Flag, Prediction, Reply, Target
from copyrisk.targets.difference import difference

# Answers that differ by less than this share of their range are the same, up to rounding and the order of sums.
TOLERANCE = 1e-3
INDEPENDENT_VALUES = 100  # An answer is taken to hold no more, since noise may be alike in neighbouring pixels.


def ask_twice(ledger: Ledger, part: str, position: int, *, counted: bool) -> None:
    """Ask an answered query again, and record how far apart the two answers are."""
    store = ledger.store
    if store.get(facts.NOISE) is not None:
        return
    first, into = store.exchange(part, position), REPEAT if counted else CHECK
    again = store.exchange(REPEAT, 0).reply if store.answered(REPEAT) else _ask_again(ledger, into, first.query)
    apart = difference(first.reply.answer, again.answer)
    if Flag.REPLACES_FIRST in again.flags:
        store.answer(part, [(position, again)])
    elif apart is None or apart > TOLERANCE:
        by = f", by {apart:.2%} of the answer's range" if apart else ""
        store.warn([f"The target answered the same image differently{by}. No copy can match chance."])
    store.set(facts.NOISE, apart or 0)


def needs_check(target: Target, run: Run) -> bool:
    """Whether the run's fingerprint leaves room for another model."""
    return not (target.profile.exact and target.profile.side_files == run.manifest().identity.side_files)


def check_unchanged(target: Target, run: Run, store: Store) -> None:
    """Ask one stored query again, unless the target's fingerprint vouches for it."""
    if not (needs_check(target, run) and (stored := _most_telling(store))):
        return
    ledger = Ledger(store, target, store.get(facts.RANGES) or Ranges(), silent)
    apart = difference(stored.reply.answer, _ask_again(ledger, CHECK, stored.query).answer)
    # A target that answers at random may differ by as much as its own two answers did, within the F test's bound.
    values = min(_size(stored.reply.answer), INDEPENDENT_VALUES)
    by_chance = (store.get(facts.NOISE) or 0) * math.sqrt(fdtri(values, values, 0.999))
    if apart is None or apart > max(TOLERANCE, by_chance):
        raise InputError(
            f"{target.profile.name} no longer gives the answer that {run.path} holds, so the model has changed: "
            "add --fresh to set that run aside and start anew"
        )


def _ask_again(ledger: Ledger, part: str, query: Query) -> Reply:
    ledger.store.drop([part])
    ledger.plan(part, [Query(query.name, query.pixels)], 1)
    ledger.buy(part, "Asking again")
    if refusals := ledger.store.refusals(part):
        raise TargetError(f"an image that was answered before is now refused (--fresh starts anew): {refusals[0][1]}")
    return ledger.store.exchange(part, 0).reply


def _most_telling(store: Store) -> Exchange | None:
    """Two classifiers often agree on an easy image, so theirs is the closest call, or else the rarest label.

    A random target gets its first query, which is the one whose noise is known.
    """
    if not (place := store.first_answered()):
        return None
    first = store.exchange(*place)
    if not isinstance(first.reply.answer, Prediction) or (store.get(facts.NOISE) or 0) > TOLERANCE:
        return first
    answers = [reply.answer for reply in store.replies(place[0]) if isinstance(reply.answer, Prediction)]
    counts = Counter(answer.labels for answer in answers)

    def ease(answer: Prediction) -> float:
        return counts[answer.labels] if answer.scores is None else float(np.ptp(np.sort(answer.scores)[-2:]))

    return store.exchange(place[0], store.positions(place[0])[int(np.argmin(list(map(ease, answers))))])


def _size(answer: Pixels | Prediction) -> int:
    """How many of its values can vary freely. Probabilities sum to one."""
    return max(np.size(answer.scores) - 1, 1) if isinstance(answer, Prediction) else answer.size  # type: ignore[arg-type]
