"""Images and their masks or maps as a run's stored answers."""

from dataclasses import replace
from itertools import islice

from copyrisk.errors import InputError
from copyrisk.images.decoding import load_with_alpha
from copyrisk.images.pixels import digest, size_text, within
from copyrisk.images.sources import Entry
from copyrisk.runs import facts
from copyrisk.runs.parts import TEST, draw_part
from copyrisk.runs.store import Query, Store
from copyrisk.settings import Settings
from copyrisk.targets.base import Flag, Profile, Reply
from copyrisk.tasks.base import Pairs
from copyrisk.tasks.transfer.dataset import PlaneDataset
from copyrisk.tasks.transfer.drawing import nearest


def store_pairs(pairs: Pairs, tests: Pairs | None, settings: Settings, store: Store) -> None:
    """The attack gets all pairs that are no tests, unless `--queries` allows it fewer."""
    partners = {id(before): after for before, after in [*pairs, *(tests or ())]}
    settings = replace(settings, test_count=settings.test_count or store.planned(TEST) or None)
    images, held = [pair[0] for pair in pairs], [pair[0] for pair in tests] if tests else None
    dataset = PlaneDataset(images, held, settings, Profile("the pairs", ""))
    store.drop(store.parts())

    def add(part: str, entry: Entry) -> None:
        query = Query(entry.name, dataset.read(entry))
        store.add(part, [query], [_reply(query, partners[id(entry)])])

    for entry in dataset.tests:
        add(TEST, entry)
    own = [entry for entry in dataset.entries if digest(dataset.read(entry)) not in dataset.test_digests]
    if not own:
        raise InputError("every pair is also a test pair: the attack needs its own")
    for draw in range(settings.draws):
        turn = draw * (settings.queries or len(own) // settings.draws) % len(own)
        for entry in islice(own[turn:] + own[:turn], settings.queries):
            add(draw_part(draw + 1), entry)
    dataset.record(store)
    store.set(facts.RANGES, dataset.ranges)


def _reply(query: Query, partner: Entry) -> Reply:
    answer, alpha = load_with_alpha(partner.load)
    asked, got = query.pixels.shape[0] / query.pixels.shape[1], answer.shape[0] / answer.shape[1]
    if abs(asked * got - 1) < 0.01 < abs(asked / got - 1):
        sizes = f"{query.name} is {size_text(query.pixels)} and its output {size_text(answer)}"
        raise InputError(f"{sizes}: one of them seems to be turned, perhaps by its EXIF orientation")
    smaller = nearest(answer, within(answer.shape[:2], PlaneDataset.largest_sent))
    return Reply(smaller, flags=frozenset([Flag.ALPHA] * alpha))
