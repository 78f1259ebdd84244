"""Answers that the user already has, as before/after pairs."""

import os
from itertools import chain
from pathlib import Path

from copyrisk.errors import InputError
from copyrisk.images.decoding import load_with_alpha
from copyrisk.images.pairs import match_pairs
from copyrisk.images.sources import Source
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.source import AnswerSource, images_digest
from copyrisk.progress import Progress
from copyrisk.runs import facts
from copyrisk.runs.manifest import Identity
from copyrisk.runs.parts import TEST, draw_part
from copyrisk.runs.store import Query, Store
from copyrisk.settings import Settings
from copyrisk.targets.base import Flag, Reply
from copyrisk.tasks.base import Pairs, Task

TELLING, TELLING_SIDE = 8, 512  # pairs that show the kind of model, and pixels a side to which they are thinned


def test_folders(test: Source) -> tuple[Path, Path]:
    """With pairs, --test is a folder that holds `input` and `output`."""
    if isinstance(test, str | os.PathLike) and all((Path(test) / side).is_dir() for side in ("input", "output")):
        return Path(test) / "input", Path(test) / "output"
    raise InputError("with --pair there is no target to answer --test images: give --test-pair INPUT OUTPUT")


class Paired(AnswerSource):
    def __init__(self, pair: tuple[Source, Source], test: tuple[Source, Source] | None, settings: Settings):
        if settings.degrade:
            raise InputError("--degrade needs a target to ask, so it cannot go with --pair")
        self.settings, self.pairs = settings, _matched(pair, "pair")
        self.tests = None if test is None else _matched(test, "test_pair")
        after = pair[1]
        self.name = f"the model behind {Path(after).name if isinstance(after, str | os.PathLike) else 'the pair'}"
        tests = images_digest(chain(*self.tests)) if self.tests else None
        self.identity = Identity(images=images_digest(chain(*self.pairs)), test=tests)

    def gather(self, store: Store, candidates: Candidates, progress: Progress) -> Task:
        progress("Reading pairs", 0)
        held = store.get(facts.KIND)
        if held and not store.get(facts.CHECKED) and self.settings.kind not in (None, held):
            store.drop(store.parts())
            held = None
        task = candidates.named(held) if held else self._recognised(store, candidates)
        if not held or store.answered(draw_part(1)) < (self.settings.queries or 0):
            with store.transaction():
                task.store_pairs(self.pairs, self.tests, store)
                store.set(facts.KIND, task.name)
                store.set(facts.SOURCE, "pairs")
                self.finish(store)
        return task

    def _recognised(self, store: Store, candidates: Candidates) -> Task:
        """Thinned pairs stand in for test answers meanwhile. A lone pair can only be audited as a picture."""
        if self.settings.kind or (len(self.pairs) == 1 and not self.tests):
            return candidates.possible[0]
        with store.transaction():
            for before, after in (self.tests or self.pairs)[:TELLING]:
                query, (answer, alpha) = before.load(), load_with_alpha(after.load)
                step = -(-max(query.shape[:2]) // TELLING_SIDE)
                reply = Reply(answer[::step, ::step], flags=frozenset([Flag.ALPHA] * alpha))
                store.add(TEST, [Query(before.name, query[::step, ::step])], [reply])
            task = candidates.settled_by(store)
            store.drop([TEST])
        return task


def _matched(pair: tuple[Source, Source], name: str) -> Pairs:
    if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise InputError(f"{name} must hold two things: the inputs and the outputs")
    return match_pairs(*pair)
