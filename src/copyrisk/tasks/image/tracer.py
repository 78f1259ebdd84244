"""Comparing a suspect's pictures with a model's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np

from copyrisk.defences.evidence import Evidence, levelled, pattern
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Range, Ranges, with_channels
from copyrisk.runs.store import Exchange
from copyrisk.targets.base import Prediction
from copyrisk.tasks.image.mark import Part, owners, purpose
from copyrisk.tasks.image.mark_fit import fitted
from copyrisk.tasks.image.quality import psnr
from copyrisk.tasks.image.serving import way_of_serving
from copyrisk.tasks.tracer import FEWEST_DIFFERENT, Replies, Tracer

TESTS: dict[str, Callable[[Part], bool]] = {
    "the symmetric filters": lambda part: part.symmetric,
    "the finest filters": lambda part: part.level == 0,  # A shallow network learns only these.
    "the coarse symmetric filters": lambda part: part.symmetric and part.level > 0,  # JPEG spares these.
}


class ImageTracer(Tracer):
    reference_steps = 1200
    method = (
        "A marked picture is the model's plus a faint filter of itself, on two levels of a Laplacian pyramid, "
        "between brightness and colours. The filter is a sum of fixed parts with keyed signs. The weights say how much "
        "of each part is in the difference between the suspect's pictures and those of the model, an unmarked copy "
        "of it or a public model. They are fitted together by damped least squares, and clipped at twice their median "
        "size."
    )

    def served_again(self, asked: Sequence[Exchange], suspect: Replies) -> str | None:
        ours = [_colours(one.reply.answer) for one in asked]
        if len({one.tobytes() for one in ours}) < min(FEWEST_DIFFERENT, len(ours)):
            return None
        sides = ((one.query.pixels for one in asked), ours, (one.answer for one in suspect))
        return way_of_serving(*([Range().from_unit(_colours(one, ours[0])) for one in each] for each in sides))

    def evidence(self, asked: Sequence[Exchange], suspect: Replies, public: Mapping[str, Replies]) -> list[Evidence]:
        own, found = [one.reply for one in asked], list[Evidence]()
        channels = _colours(own[0].answer).shape[2]
        for name, reference in {"the model": own, **public}.items():
            errors = map(np.subtract, _like(suspect, own), _like(reference, own))
            weights = fitted(zip(_like(own, own), errors, strict=True)).weights.numpy()
            for title, chosen in TESTS.items():
                kept = levelled(weights * list(map(chosen, owners(channels))))
                found.append(pattern(f"{title}, against {name}", purpose(channels), kept))
        return found

    def likeness(self, asked: Sequence[Exchange], other: Replies) -> float:
        own = [one.reply for one in asked]
        return fmean(map(psnr, _like(other, own), _like(own, own)))


def _colours(answer: Pixels | Prediction, like: Pixels | None = None) -> Pixels:
    """Grey or colour, where white is 1."""
    assert not isinstance(answer, Prediction)
    unit = Ranges().to_unit(answer[..., : 3 if answer.shape[2] >= 3 else 1])
    return unit if like is None else with_channels(unit, like.shape[2], "an answer")


def _like(replies: Replies, own: Replies) -> Iterable[Pixels]:
    """With the channels of the model's first answer, and the size of each."""
    first = _colours(own[0].answer)
    for reply, ours in zip(replies, own, strict=True):
        picture, size = _colours(reply.answer, first), np.shape(ours.answer)[:2]  # type: ignore[arg-type]
        yield picture if picture.shape[:2] == size else resize(picture, size)
