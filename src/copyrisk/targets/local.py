"""A model in this process: a function from a batch of images to its answers."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from copyrisk.errors import CopyriskError, InputError, TargetError, brief
from copyrisk.images.pixels import Pixels, Ranges, size_text
from copyrisk.settings import Size
from copyrisk.targets.base import Flag, Prediction, Profile, Reply, Target
from copyrisk.targets.feed import UNIT, Feed
from copyrisk.targets.outputs import Outputs, named, possible_answers
from copyrisk.targets.padding import padded_size, whole_scale
from copyrisk.targets.postprocessing import OutOfRange, Unmeasured, Unusable, output_index, to_reply
from copyrisk.targets.preprocessing import to_input
from copyrisk.tensors import MULTIPLES

SIZE_COMPLAINT = re.compile(r"size|shape|dimension|divisible|multiple|broadcast", re.IGNORECASE)
BATCH_COMPLAINT = re.compile(r"AssertionError|batch|\bone\b|single|unpack|scalar|axes|out of memory", re.IGNORECASE)


class Misfed(InputError):
    """A local model's answer shows that it is not fed or read as it should be."""


class LocalTarget(Target):
    """`model` takes the float tensor that `profile.feed` describes.

    `module` is the network itself, where there is one, for the `same` student's architecture.
    """

    def __init__(self, model: Callable[[Tensor], Any], profile: Profile, module: nn.Module | None = None):
        self.profile, self.module = profile, module
        self.feed = profile.feed or Feed()
        self.feed_in_doubt = False  # whether what `feed` leaves open may well differ from the default
        self.intermediate: set[str] = set()  # outputs that are known not to be the answer
        self.notes: tuple[str, ...] = ()  # on how the feed was found, which go with each reply
        self.origin: Callable[[Tensor], Any] | Path | None = None  # the PyTorch code or ONNX file that `model` runs
        self.classes: tuple[str, ...] | None = None  # their names, if the publisher gives any
        self.raw = False  # whether answers keep their own values
        self.model = model
        self._multiple = 1
        self._as_given: int | None = None  # the channels of the last images, if they went in and out unchanged
        self._takes_batches: bool | None = None  # until one image has been answered alone

    @property
    def feed(self) -> Feed:
        return self.profile.feed or Feed()

    @feed.setter
    def feed(self, feed: Feed) -> None:
        self.profile = replace(self.profile, feed=feed, size=feed.input_size or self.profile.size)

    def keep_values(self, raw: bool) -> None:
        self.raw = raw

    def ask(self, queries: Sequence[Pixels], ranges: Ranges) -> list[Reply]:
        """At the images' own size if the model takes it, else with the least padding that it does take."""
        size = queries[0].shape[:2]
        multiples = [1] if self.feed.input_size else [each for each in MULTIPLES[::-1] if each >= self._multiple]
        failures: list[Exception] = []
        with self.explained(queries[0]):
            for padded, multiple in sorted({padded_size(size, each): each for each in multiples}.items()):
                try:
                    replies = self._ask(queries, ranges, None if padded == size else padded)
                except Exception as error:
                    failures.append(error)
                    if isinstance(error, CopyriskError) or not SIZE_COMPLAINT.search(str(error)):
                        break
                else:
                    notes = self.notes + self._padding_notes(multiple, size, replies[0])
                    return [replace(reply, notes=reply.notes + notes) for reply in replies]
            raise failures[-1] if isinstance(failures[-1], Unusable | CopyriskError) else failures[0]

    def as_given(self, x: Tensor) -> Tensor | None:
        """The model's pictures for a batch in [0, 1], if the last ones needed no feeding, padding or reading."""
        if self._as_given != x.shape[1] or len(x) > (self.profile.batch if self._takes_batches else 1):
            return None
        with suppress(Exception), torch.no_grad():  # `ask` pads the image, or explains the failure.
            y = self.model(x.detach().float().cpu().clone(memory_format=torch.contiguous_format))
            if y.dtype == torch.float32 and y.shape[1] <= 4 and whole_scale(x.shape[2:], y.shape[2:]):
                return y.cpu()
        return None

    def to_input(self, queries: Sequence[Pixels], ranges: Ranges, feed: Feed) -> Tensor:
        return torch.from_numpy(to_input(queries, ranges, feed))

    def outputs(self, queries: Sequence[Pixels], ranges: Ranges, feed: Feed) -> list[Outputs]:
        """The raw outputs for each query. A model that cannot take a batch is asked one image at a time."""
        x = self.to_input(queries, ranges, feed)
        return [outputs for batch in x.split(self.profile.batch) for outputs in self._outputs(batch)]

    def possible_answers(self, outputs: Outputs, sent: tuple[int, ...]) -> list[str]:
        """The names of those of one image's outputs that may be the answer."""
        if self.feed.output is not None:
            return [list(outputs)[output_index(list(outputs), self.feed.output)]]
        names = possible_answers(outputs, sent, self.feed)
        return [name for name in names if name not in self.intermediate] or names

    @contextmanager
    def explained(self, query: Pixels) -> Iterator[None]:
        """Turn the model's failures into one line."""
        try:
            yield
        except CopyriskError:
            raise
        except Unusable as error:
            failure = {Unmeasured: InputError, OutOfRange: Misfed}.get(type(error), TargetError)
            raise failure(f"{self.profile.name} {error}") from error
        except (Exception, SystemExit) as error:
            asked = f"{size_text(query)} with {query.shape[2]} channels"
            cause = f"{type(error).__name__}: {brief(error)}"
            hint = "; if it takes one size only, give --input-size" * bool(SIZE_COMPLAINT.search(str(error)))
            raise TargetError(f"{self.profile.name} failed on an image of {asked}: {cause}{hint}") from error

    def _ask(self, queries: Sequence[Pixels], ranges: Ranges, padded: Size | None) -> list[Reply]:
        size = queries[0].shape[:2]
        height, width = padded or size
        sent = [np.pad(query, [(0, height - size[0]), (0, width - size[1]), (0, 0)], "edge") for query in queries]
        found = self.outputs(sent, ranges, self.feed)
        name = self._answer_name(found[0], self.feed.input_size or (height, width))
        replies = [
            to_reply(outputs[name], query, ranges.of(query), self.feed, padded, self.raw)
            for outputs, query in zip(found, queries, strict=True)
        ]
        for reply in replies:
            is_picture = Flag.RAW not in reply.flags
            if is_picture and not (isinstance(reply.answer, Prediction) or whole_scale(size, reply.answer.shape[:2])):
                raise Unusable(
                    f"answered an image of {height}×{width} with shape {list(found[0][name].shape)}",
                    "a picture must have the query's size or a whole multiple of it; if it is no picture, give --kind "
                    "map or --kind mask",
                )
        plain = replace(self.feed, layout=None) in (Feed(), Feed(UNIT), Feed(UNIT, output_range=UNIT))
        (output, *others), answer = found[0].values(), replies[0].answer
        same = plain and not (others or padded) and self.feed.layout != "NHWC"
        same = same and isinstance(answer, np.ndarray) and output.shape[1:] == np.moveaxis(answer, 2, 0).shape
        self._as_given = queries[0].shape[2] if same else None
        return replies

    def _padding_notes(self, multiple: int, size: tuple[int, ...], reply: Reply) -> tuple[str, ...]:
        """Also remembers the multiple, unless this image may merely have been too small."""
        if multiple > self._multiple and (multiple > min(size) or isinstance(reply.answer, Prediction)):
            return ("Images that the model would not take at their own size were padded.",)
        self._multiple = multiple
        return (f"The model needs sizes in multiples of {multiple}: others were padded and cropped.",) * (multiple > 1)

    def _answer_name(self, outputs: Outputs, sent: tuple[int, ...]) -> str:
        first, *others = self.possible_answers(outputs, sent)
        if others:
            choices = ", ".join(f"--output {name} {list(outputs[name].shape)}" for name in (first, *others))
            raise InputError(f"{self.profile.name} has several outputs, so say which is the answer: {choices}")
        if len(outputs) > 1 and self.feed.output is None:
            self.notes += (f"Of the model's {len(outputs)} outputs, the answer was taken to be --output {first}.",)
            self.feed = replace(self.feed, output=first)
        return first

    def _outputs(self, x: Tensor) -> list[Outputs]:
        if len(x) > 1 and self._takes_batches is not False:
            try:
                together = self._call(x)
            except Exception as error:
                if not (SIZE_COMPLAINT.search(str(error)) or BATCH_COMPLAINT.search(repr(error))):
                    raise
            else:
                if self._batched(together, len(x)):
                    return [{name: output[at : at + 1] for name, output in together.items()} for at in range(len(x))]
        alone = [self._call(image) for image in x.split(1)]
        self._takes_batches = self._takes_batches is not False and len(x) == 1 and self._batched(alone[0], 1)
        return alone

    def _batched(self, outputs: Outputs, count: int) -> bool:
        """Whether each output has a batch axis. Three scores for one image look like one score for each of three."""
        least = 1 if count == 1 or self._takes_batches else 2
        return all(output.ndim >= least and len(output) == count for output in outputs.values())

    def _call(self, x: Tensor) -> Outputs:
        with torch.no_grad():
            return named(self.model(x.clone()))
