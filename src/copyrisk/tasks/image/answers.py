"""An image audit's stored answers, as the attack's pairs and as test cases. Nothing is in both."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np
from pydantic import TypeAdapter

from copyrisk.errors import TargetError
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Ranges, size_text, with_channels
from copyrisk.runs.store import REPEAT, TEST, Exchange, Store, draw_part
from copyrisk.targets.base import Flag
from copyrisk.targets.http.pattern import NOTES, whole_scale
from copyrisk.tasks.image.copy import Depths
from copyrisk.tasks.image.dataset import common_channels
from copyrisk.tasks.image.networks.geometry import Geometry

HELD_OUT_SHARE = 4  # of a lone pair, one part in this many is kept for the test


@dataclass(frozen=True)
class Case:
    """`answer` and `truth` are in [0, 1], and cover only `region` (top, left, height, width) if there is one."""

    name: str
    query: Pixels
    answer: Pixels
    truth: Pixels | None
    region: tuple[int, int, int, int] | None = None
    mark: Pixels | None = None  # true under a watermark, which is not scored

    def cut(self, whole: Pixels) -> Pixels:
        top, left, height, width = self.region or (0, 0, *whole.shape[:2])
        return whole[top : top + height, left : left + width]


class Evidence:
    def __init__(self, store: Store) -> None:
        self.store, self.lone = store, not store.planned(TEST)
        self.marks: list[Pixels | None] = []  # for each case, once they have been looked for
        self.resizes = NOTES[Flag.RESIZED] in store.warnings()
        inputs = TypeAdapter(Ranges).validate_python(store.fact("ranges"))
        parts = [part for part in store.parts() if part != REPEAT]
        types, scales = {}, set()

        def answers(chosen: list[str]) -> Iterator[Pixels]:
            for exchange in chain.from_iterable(map(store.exchanges, chosen)):
                query, answer = exchange.query.pixels, _image(exchange)
                types[query.dtype.name] = answer.dtype.name
                scales.add(whole_scale(query.shape[:2], answer.shape[:2]))
                if len(scales) > 1 and not self.resizes:
                    sizes = f"{size_text(query)} with {size_text(answer)}"
                    raise TargetError(f"the target answered {sizes}, at another scale than other images")
                yield answer

        channels = common_channels(answers(parts))
        outputs = inputs
        if store.fact("source") != "local":
            # As with inputs, a test answer may tell the bit depth, but not a float range.
            attack = answers([part for part in parts if part != TEST])
            outputs = Ranges.measure(chain(attack, (one for one in answers([TEST]) if one.dtype.kind == "u")))
        types = {asked: got for asked, got in types.items() if got in outputs.known}
        self.depths = Depths(inputs=inputs, outputs=outputs, types=types)
        self.first = store.query(draw_part(1), 0)
        scale = (scales.pop() if len(scales) == 1 else 1) or 1
        self.geometry = Geometry(self.first.pixels.shape[2], channels, scale)

    def pairs(self, draw: int) -> Iterator[tuple[Pixels, Pixels]]:
        """What the attack may see, in [0, 1]."""
        scale = self.geometry.scale
        for exchange in self.store.exchanges(draw_part(draw)):
            x, y = self.depths.inputs.to_unit(exchange.query.pixels), self._answer(exchange)
            if self.lone:
                rows, columns = _training_part(x)
                x, y = x[:rows, :columns], y[: rows * scale, : columns * scale]
            yield x, y

    def cases(self) -> Iterator[Case]:
        marks = chain(self.marks, repeat(None))
        return (replace(case, mark=mark) for case, mark in zip(self._cases(), marks, strict=False))

    def enlarged(self, case: Case) -> Pixels:
        """The query in [0, 1], pixel for pixel beside its answer."""
        scale = self.geometry.scale
        return self.depths.inputs.of(case.query).to_unit(case.cut(case.query.repeat(scale, 0).repeat(scale, 1)))

    def _cases(self) -> Iterator[Case]:
        for exchange in self.store.exchanges(draw_part(1) if self.lone else TEST):
            query, answer, truth = exchange.query, self._answer(exchange), exchange.query.truth
            truth = self.depths.inputs.to_unit(truth) if truth is not None and truth.shape == answer.shape else None
            if not self.lone:
                yield Case(query.name, query.pixels, answer, truth)
                continue
            rows, columns = (length * self.geometry.scale for length in _training_part(query.pixels))
            top, left = rows % answer.shape[0], columns % answer.shape[1]
            held = answer[top:, left:]
            yield Case(query.name, query.pixels, held, None, (top, left, held.shape[0], held.shape[1]))
            return

    def _answer(self, exchange: Exchange) -> Pixels:
        answer = with_channels(_image(exchange), self.geometry.outputs, f"the answer to {exchange.query.name}")
        levels = self.depths.outputs.of(answer)
        size = tuple(length * self.geometry.scale for length in exchange.query.pixels.shape[:2])
        if answer.shape[:2] != size:
            answer = levels.from_unit(resize(levels.to_unit(answer), size))
        return levels.to_unit(answer)


def _image(exchange: Exchange) -> Pixels:
    if not isinstance(exchange.reply.answer, np.ndarray):
        raise TargetError(f"the target answered {exchange.query.name} with class scores, and others with images")
    return exchange.reply.answer


def _training_part(query: Pixels) -> tuple[int, int]:
    """Rows and columns from the top left. The end of the longer side is held out."""
    height, width = query.shape[:2]
    return (height - height // HELD_OUT_SHARE, width) if height > width else (height, width - width // HELD_OUT_SHARE)
