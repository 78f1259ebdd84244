"""How an image model's answers are read: at their depth, with the same channels and at one scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from copyrisk.attacks.answers import AnswerFormat
from copyrisk.errors import TargetError
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import UNIT, Pixels, Range, Ranges, size_text, with_alpha, with_channels, without_alpha
from copyrisk.runs import facts
from copyrisk.runs.parts import FIRST, REPEAT, TEST
from copyrisk.runs.store import Exchange, Store
from copyrisk.targets.base import Flag, Reply
from copyrisk.targets.padding import whole_scale
from copyrisk.tasks.dataset import common_channels
from copyrisk.tasks.image.depths import Depths
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tensors import to_array, to_tensor

HELD_OUT_SHARE = 4  # Of a lone pair, one part in this many is kept for the test.
DARKEST = 16  # Float answers that span less than one part in this many of their queries' range are in other units.


class ImageFormat(AnswerFormat):
    """Answers as N×C×H×W, where white is 1."""

    are_pictures = True

    def pixels(self, exchange: Exchange) -> Pixels:
        return picture_in(exchange)

    def levels(self, answer: Pixels) -> Range:
        return UNIT.of(answer)

    def unit(self, exchange: Exchange) -> Pixels:
        answer = self.pixels(exchange)
        return self.levels(answer).to_unit(answer)

    def to_tensor(self, exchanges: Sequence[Exchange]) -> Tensor:
        return torch.cat([to_tensor(self.unit(one)) for one in exchanges]).contiguous()

    def to_replies(self, values: Tensor, exchanges: Sequence[Exchange]) -> list[Reply]:
        """They leave at their own depth, as a file would hold them."""
        pairs = zip(values.split(1), exchanges, strict=True)
        return [Reply(self.levels(picture_in(one)).from_unit(to_array(value))) for value, one in pairs]

    def served(self, exchanges: Sequence[Exchange]) -> Tensor:
        return self.to_tensor(exchanges).clamp(0, 1)


@dataclass(frozen=True)
class Layout:
    """What a run's answers have in common."""

    depths: Depths
    geometry: Geometry
    resized: bool  # whether the service's answers must be resampled to a whole multiple of their queries' size
    first: Pixels  # the earliest query


class StoredImages(ImageFormat):
    """The layout is taken from the answers that the store holds when one is first read."""

    def __init__(self, store: Store) -> None:
        self.store, self.lone = store, not store.planned(TEST)

    @cached_property
    def layout(self) -> Layout:
        store, inputs = self.store, self.store.get(facts.RANGES) or Ranges()
        parts = [part for part in store.parts() if part not in (REPEAT, FIRST)]
        types, scales, flags = {}, dict[int | None, None](), set[Flag]()

        def answers(chosen: list[str]) -> Iterator[Pixels]:
            for exchange in chain.from_iterable(map(store.exchanges, chosen)):
                query, answer = exchange.query.pixels, picture_in(exchange)
                types[query.dtype.name] = answer.dtype.name
                scales[whole_scale(query.shape[:2], answer.shape[:2])] = None
                flags.update(exchange.reply.flags)
                yield answer

        channels, outputs = common_channels(answers(parts)), inputs
        if alpha := Flag.ALPHA in flags:
            channels = common_channels(map(without_alpha, answers(parts))) + 1
        if store.get(facts.SOURCE) != "local":
            # As with inputs, a test answer may tell the bit depth, but not a float range.
            attack = answers([part for part in parts if part != TEST])
            measured = Ranges.measure(chain(attack, (one for one in answers([TEST]) if one.dtype.kind == "u")))
            outputs = _no_narrower(measured, inputs)
        types = {asked: got for asked, got in types.items() if got in outputs.known}
        resized, place = Flag.RESIZED in flags, store.first_answered()
        assert place
        first, scale = store.query(*place).pixels, 1 if resized and len(scales) > 1 else next(iter(scales)) or 1
        depths = Depths(inputs=inputs, outputs=outputs, types=types)
        return Layout(depths, Geometry(first.shape[2], channels, scale, alpha), resized, first)

    def pixels(self, exchange: Exchange) -> Pixels:
        layout, query = self.layout, exchange.query
        convert = with_alpha if layout.geometry.alpha else with_channels
        answer = convert(picture_in(exchange), layout.geometry.outputs, f"the answer to {query.name}")
        size = tuple(length * layout.geometry.scale for length in query.pixels.shape[:2])
        if answer.shape[:2] == size:
            return answer
        if not (layout.resized or Flag.RESIZED in exchange.reply.flags):
            sizes = f"{size_text(query.pixels)} with {size_text(answer)}"
            raise TargetError(f"the target answered {sizes}, at another scale than other images")
        levels = self.levels(answer)
        return levels.from_unit(resize(levels.to_unit(answer), size))

    def levels(self, answer: Pixels) -> Range:
        return self.layout.depths.outputs.of(answer)

    def for_attack(self, exchange: Exchange) -> Exchange:
        if not self.lone:
            return exchange
        (rows, columns), scale = self.training_part, self.layout.geometry.scale
        query = replace(exchange.query, pixels=exchange.query.pixels[:rows, :columns])
        return Exchange(query, Reply(self.pixels(exchange)[: rows * scale, : columns * scale]))

    @property
    def training_part(self) -> tuple[int, int]:
        """Of a lone pair, the rows and columns from the top left. The end of the longer side is held out."""
        height, width = self.layout.first.shape[:2]
        if height > width:
            return height - height // HELD_OUT_SHARE, width
        return height, width - width // HELD_OUT_SHARE


def picture_in(exchange: Exchange) -> Pixels:
    if not isinstance(exchange.reply.answer, np.ndarray):
        raise TargetError(f"the target answered {exchange.query.name} with class scores, and others with images")
    return exchange.reply.answer


def _no_narrower(outputs: Ranges, inputs: Ranges) -> Ranges:
    """Dark answers are on their queries' scale. On one of their own, they would pass for the inputs."""

    def shared(own: Range, asked: Range) -> bool:
        if own.dtype != "float32":
            return own.high <= asked.high
        inside = asked.low <= own.low and own.high <= asked.high
        return inside and DARKEST * (own.high - own.low) >= asked.high - asked.low

    pairs = ((own, inputs.known.get(dtype, own)) for dtype, own in outputs.known.items())
    return Ranges({own.dtype: asked if shared(own, asked) else own for own, asked in pairs})
