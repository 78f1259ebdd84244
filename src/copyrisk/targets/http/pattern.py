"""What a service's answers usually look like, to tell a passing fault from a service that resizes."""

import threading
from collections import Counter, defaultdict

from copyrisk.images.pixels import Pixels, size_text
from copyrisk.targets.base import Flag, Prediction, Reply
from copyrisk.targets.http.faults import Passing
from copyrisk.targets.padding import whole_scale

NOTES = {
    Flag.RESIZED: "The service resizes: its answers are not one whole multiple of the query's size.",
    Flag.REPLACES_FIRST: "The service's first answer had another scale than its later ones.",
}

Size = tuple[int, ...]


def form(answer: Pixels | Prediction) -> str:
    if isinstance(answer, Prediction):
        return "labels" if answer.labels or answer.scores is None else f"{len(answer.scores)} scores"
    # PNG optimisers store a colourless picture as grey, and an alpha channel is dropped where all is opaque.
    return "an image" if answer.shape[2] <= 4 else f"an image of {answer.shape[2]} channels"


class Pattern:
    """With `raw`, an answer may have any size."""

    def __init__(self, attempts: int, raw: bool = False) -> None:
        self._attempts, self.raw = max(attempts, 2), raw
        self._lock = threading.Lock()
        self._forms: dict[str, str] = {}  # of the answer, by that of the query
        self._sizes: defaultdict[Size, Counter[Size]] = defaultdict(Counter)  # likewise
        self._scale: int | None = None
        self._resizes = False
        self.prediction: Prediction | None = None  # the first that was accepted

    @property
    def established(self) -> bool:
        return bool(self._forms)

    def expect(self, query: Pixels, reply: Reply) -> None:
        """Learns from an exchange that was accepted earlier."""
        with self._lock:
            self._resizes |= Flag.RESIZED in reply.flags
            self._learn(query, reply.answer)

    def admit(self, query: Pixels, reply: Reply, odd: Counter[Size]) -> Reply:
        """The reply with any note on its size, or a `Passing` fault. `odd` tallies this query's odd sizes."""
        answer = reply.answer
        with self._lock:
            if (usual := self._forms.get(form(query), form(answer))) != form(answer):
                raise Passing(f"answered with {form(answer)}, where it had answered with {usual}")
            if not isinstance(answer, Prediction) and (self.raw or Flag.RAW in reply.flags):
                self._forms.setdefault(form(query), form(answer))
                return reply
            if not isinstance(answer, Prediction) and not self._fits(query.shape[:2], answer.shape[:2]):
                odd[answer.shape[:2]] += 1
                # One fault can strike twice. Where this query size has a proven answer, twice is too little.
                proven = self._sizes[query.shape[:2]].total() > 1
                if odd[answer.shape[:2]] < (self._attempts if proven else 2):
                    event = f"answered a query of {size_text(query)} with an image of {size_text(answer)}"
                    raise Passing(event, hint="raise --retries")
            flags = self._learn(query, answer)
            return Reply(answer, reply.notes + tuple(NOTES[flag] for flag in flags), reply.flags.union(flags))

    def _fits(self, asked: Size, got: Size) -> bool:
        if self._resizes:
            return got in self._sizes[asked] or len(self._sizes[asked]) != 1
        scale = whole_scale(asked, got)
        return scale is not None and self._scale in (None, scale)

    def _learn(self, query: Pixels, answer: Pixels | Prediction) -> tuple[Flag, ...]:
        self._forms.setdefault(form(query), form(answer))
        if isinstance(answer, Prediction):
            self.prediction = self.prediction or answer
            return ()
        asked, got = query.shape[:2], answer.shape[:2]
        flags: tuple[Flag, ...] = ()
        if not (self._resizes or self._fits(asked, got)):
            earlier = [size for sizes in self._sizes.values() for size in sizes.elements()]
            if whole_scale(asked, got) and len(earlier) == 1 and earlier != [got]:
                self._sizes.clear()
                self._sizes[asked][got] += 1  # it came twice, so it is not outvoted in its turn
                flags = (Flag.REPLACES_FIRST,)
            else:
                self._resizes = True
        self._scale = whole_scale(asked, got)
        self._sizes[asked][got] += 1
        return (Flag.RESIZED,) if self._resizes else flags
