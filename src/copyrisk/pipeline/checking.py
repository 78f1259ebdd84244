"""The answers are checked before they are judged, and before the attack's budget is spent on more of them."""

from collections.abc import Iterable

from copyrisk.attacks.oracle import SENDING
from copyrisk.errors import TargetError
from copyrisk.runs.ledger import Ledger
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Store
from copyrisk.targets.base import Prediction
from copyrisk.tasks.base import Task
from copyrisk.tasks.doubts import Concern, Doubt

FEW_ECHOES = 3  # of one part, which are bought again without the user's leave


def raise_doubts(doubts: Iterable[Doubt], task: Task, store: Store) -> None:
    """Stop at the first that the user has not overruled. The others become warnings."""
    settings, warnings = task.settings, []
    for doubt in doubts:
        if doubt.concern is Concern.KIND and not (settings.kind or settings.trust_answers):
            raise undecided(doubt, task.name)
        if doubt.concern is Concern.FAULT and not settings.trust_answers:
            raise TargetError(f"{doubt.finding}: {doubt.cause}; if the answers are right, add --trust-answers")
        warnings.append(f"The verdict may mislead, since {doubt.finding}.")
    store.warn(warnings)


def undecided(doubt: Doubt, kind: str) -> TargetError:
    """`kind` is the one that the model was taken for."""
    choices = " or ".join(f"--kind {name}" for name in dict.fromkeys([*doubt.kinds, kind]))
    return TargetError(f"{doubt.finding}, and the measure depends on that: add {choices}")


def ask_again_for_echoes(ledger: Ledger, part: str, task: Task) -> None:
    """A service that fails may hand back the query, which would spoil the copy or flatter the baseline.

    A model that leaves some of the test images as they are, such as one that blurs faces, is taken at its word.
    """
    store = ledger.store
    if task.settings.trust_answers or not (ledger.target.profile.remote and (echoed := _echoes(store, part))):
        return
    if 2 * len(echoed) >= store.answered(TEST) if part == TEST else _echoes(store, TEST):
        return
    if len(echoed) <= FEW_ECHOES:
        store.forget_answers(part, echoed)
        store.warn([f"Queries that came back unchanged ({len(echoed)} in {part}) were sent once more."])
        ledger.buy(part, SENDING)
    if part != TEST and (echoed := _echoes(store, part)):
        finding = f"{len(echoed):,} of the attack's queries came back unchanged, and no test image did"
        cause = "the service may be failing, or may pass on images of a size that it cannot take (--query-size)"
        raise_doubts([Doubt(Concern.FAULT, finding, cause)], task, store)


def _echoes(store: Store, part: str) -> list[int]:
    positions = store.positions(part)
    if not positions or isinstance(store.exchange(part, positions[0]).reply.answer, Prediction):
        return []
    return [position for position in positions if store.exchange(part, position).is_echo]
