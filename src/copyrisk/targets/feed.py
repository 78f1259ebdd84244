"""How a model is fed, and how its output is read. Light enough to import for `--help`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self, TypedDict

from copyrisk.errors import InputError
from copyrisk.settings import Size, flag, parse_size

Span = tuple[float, float]
ChannelOrder = Literal["rgb", "bgr"]
Layout = Literal["NCHW", "NHWC"]
Standardise = Literal["image", "channel"]

UNIT: Span = (0.0, 1.0)


class FeedOptions(TypedDict, total=False):
    """The library's spelling of `Feed`. Each is the command's option of the same name."""

    input_range: str | Span | None
    mean: str | float | Sequence[float] | None
    std: str | float | Sequence[float] | None
    standardise: Standardise | None
    percentiles: str | Span | None
    channel_order: ChannelOrder | None
    layout: Layout | None
    input_size: str | Size | None
    output: str | int | None
    output_range: str | Span | None


@dataclass(frozen=True)
class Feed:
    """None leaves a choice open. What stays open is N×C×H×W in RGB order from 0 to 1, into the model and out of it.

    Attributes:
        input_range: The values of black and white.
        mean: Subtracted after scaling to `input_range`. One number, or one for each channel in RGB order.
        std: Divides what is left, likewise.
        standardise: Give each image, or each of its channels, a mean of 0 and a deviation of 1.
        percentiles: Take these percentiles of each channel of each image for its black and white.
        channel_order: Of the input, and of an output in colour.
        layout: The order of the input's axes.
        input_size: Height and width, if the model takes no other.
        output: The name of the output that is the answer, or else its index.
        output_range: Black and white in an output image. `input` undoes the input's range, mean and deviation, and
            `logits` applies a sigmoid. Left open, it is `input_range`.
    """

    input_range: Span | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    standardise: Standardise | None = None
    percentiles: Span | None = None
    channel_order: ChannelOrder | None = None
    layout: Layout | None = None
    input_size: Size | None = None
    output: str | None = None
    output_range: Span | Literal["input", "logits"] | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From those of `options` that are `FeedOptions`."""
        given = {name: options[name] for name in FeedOptions.__annotations__ if options.get(name) is not None}
        feed = cls(**{name: _PARSERS[name](value, flag(name)) for name, value in given.items()})
        if feed.std and min(feed.std) <= 0:
            raise InputError("--std must be positive")
        if feed.percentiles and not 0 <= feed.percentiles[0] < feed.percentiles[1] <= 100:
            raise InputError("--percentiles must lie from 0 to 100")
        if feed.standardise and (feed.mean or feed.std or feed.output_range == "input"):
            raise InputError("--standardise takes the place of --mean and --std, and cannot be undone on the output")
        if feed.mean and max(feed.mean) > 1 and not feed.input_range:
            raise InputError("--mean lies above 1, so give its scale too, as in --input-range 0:255")
        return feed

    @property
    def scaled(self) -> bool:
        """Whether it settles the input's values."""
        return self.scaling != Feed()

    @property
    def scaling(self) -> "Feed":
        """Its choices about the input's values, and no others."""
        return Feed(**{name: getattr(self, name) for name in _SCALING})

    def over(self, other: "Feed") -> "Feed":
        """This feed, with its open choices filled from `other`. The input's scaling comes from one of them alone."""
        return replace(other, **{name: getattr(self, name) for name in (*self._choices(), *_SCALING * self.scaled)})

    def options(self) -> list[str]:
        """The words that give this feed on a command line."""
        return [word for name, value in self._choices().items() for word in (flag(name), _text(name, value))]

    def _choices(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __str__(self) -> str:
        def span(ends: Span) -> str:
            return f"from {ends[0]:g} to {ends[1]:g}"

        size = " at {}×{}".format(*self.input_size) if self.input_size else ""
        steps = [f"{self.layout or 'NCHW'}{size}" + " in BGR order" * (self.channel_order == "bgr")]
        if self.percentiles:
            steps.append("stretched between percentiles {:g} and {:g}".format(*self.percentiles))
        if self.standardise:
            steps.append(f"with each {self.standardise} standardised")
        else:
            steps.append(f"with values {span(self.input_range or UNIT)}")
        if self.mean:
            steps.append(f"minus a mean of ({_text('mean', self.mean)})")
        if self.std:
            steps.append(f"divided by a deviation of ({_text('std', self.std)})")
        reading = [] if self.output is None else [f"is output {self.output}"]
        if isinstance(self.output_range, tuple):
            reading.append(f"runs {span(self.output_range)}")
        elif self.output_range:
            reading.append("holds logits" if self.output_range == "logits" else "is scaled like the input")
        return ", ".join(steps) + (f"; the answer {' and '.join(reading)}" if reading else "")


def split_options(options: Mapping[str, Any]) -> tuple[Feed, dict[str, Any]]:
    """The feed that some of the options give, and the other options."""
    return Feed.of(options), {name: value for name, value in options.items() if name not in _PARSERS}


def only_feed(options: Mapping[str, Any]) -> Feed:
    feed, others = split_options(options)
    if others:
        raise InputError(f"there is no option {next(iter(others))!r}: those for the feed are {', '.join(_PARSERS)}")
    return feed


def _text(name: str, value: Any) -> str:
    if not isinstance(value, tuple):
        return str(value)
    return {"mean": ",", "std": ",", "input_size": "x"}.get(name, ":").join(f"{number:g}" for number in value)


def _numbers(value: Any, option: str, separator: str = ",", example: str = "0.485,0.456,0.406") -> tuple[float, ...]:
    parts = value.split(separator) if isinstance(value, str) else [value] if isinstance(value, int | float) else value
    try:
        numbers = tuple(float(part) for part in parts)
    except (TypeError, ValueError):
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError(f"{option} must be numbers such as {example}, not {value!r}")
    return numbers


def _span(value: Any, option: str) -> tuple[float, ...]:
    ends = _numbers(value, option, ":", "0:255")
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"{option} must be LOW:HIGH, such as 0:255 or -1:1, not {value!r}")
    return ends


def _one_of(*allowed: str) -> Callable[[Any, str], str]:
    def parse(value: Any, option: str) -> str:
        for word in allowed:
            if word.lower() == str(value).lower():
                return word
        raise InputError(f"{option} must be {' or '.join(allowed)}, not {value!r}")

    return parse


_SCALING = ("input_range", "mean", "std", "standardise", "percentiles")
_PARSERS: dict[str, Callable[[Any, str], Any]] = {
    "input_range": _span,
    "mean": _numbers,
    "std": _numbers,
    "standardise": _one_of("image", "channel"),
    "percentiles": _span,
    "channel_order": _one_of("rgb", "bgr"),
    "layout": _one_of("NCHW", "NHWC"),
    "input_size": parse_size,
    "output": lambda value, _: str(value),
    "output_range": lambda value, option: value if value in ("input", "logits") else _span(value, option),
}
