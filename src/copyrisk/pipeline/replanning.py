"""Keeping the answers that were bought before the kind of model was known."""

from collections.abc import Iterator
from contextlib import contextmanager

from copyrisk.images.pixels import digest
from copyrisk.runs import facts
from copyrisk.runs.parts import FIRST, MOVING, REPEAT, TEST
from copyrisk.runs.store import Store
from copyrisk.targets.base import Flag


@contextmanager
def replanning(store: Store, raw: bool) -> Iterator[None]:
    """Inside, the plan is empty. An earlier answer then serves a new test that asks the same, or else is only counted.

    `raw` says whether the new kind needs the model's own values.
    """
    with store.transaction():
        planned = [part for part in store.parts() if part not in (FIRST, REPEAT)]
        for part in planned:
            for position in store.positions(part):
                _append(store, (part, position), MOVING)
        store.drop(planned)
        store.set(facts.WARNINGS, None)
        yield
        # The tests of all kinds begin alike, so few need to be looked at.
        first_tests = range(min(store.planned(TEST), store.planned(MOVING)))
        wanted = {digest(store.query(TEST, position).pixels): position for position in first_tests}
        for position, exchange in enumerate(list(store.exchanges(MOVING))):
            usable = (Flag.CONVERTED if raw else Flag.RAW) not in exchange.reply.flags
            if usable and (place := wanted.pop(digest(exchange.query.pixels), None)) is not None:
                store.move_answer((MOVING, position), (TEST, place))
            else:
                _append(store, (MOVING, position), FIRST)
        store.drop([MOVING])


def _append(store: Store, place: tuple[str, int], part: str) -> None:
    store.add(part, [store.query(*place)])
    store.move_answer(place, (part, store.planned(part) - 1))
