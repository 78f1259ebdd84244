"""The options that say how a model is fed, which several commands have."""

from typing import Annotated, Any

from copyrisk.cli.app import about
from copyrisk.targets.feed import FeedOptions


def feed_options(
    input_range: Annotated[str | None, about("The values of black and white in the model's input.", "LO:HI")] = None,
    mean: Annotated[str | None, about("Subtract this after scaling to --input-range.", "R,G,B")] = None,
    std: Annotated[str | None, about("Divide by this after subtracting --mean.", "R,G,B")] = None,
    standardise: Annotated[str | None, about("Give each a mean of 0 and a deviation of 1.", "image|channel")] = None,
    percentiles: Annotated[
        str | None, about("Take these percentiles of each image for black and white.", "LO:HI")
    ] = None,
    channel_order: Annotated[str | None, about("The order of the colours.", "rgb|bgr")] = None,
    layout: Annotated[str | None, about("The order of the input's axes.", "NCHW|NHWC")] = None,
    input_size: Annotated[str | None, about("The only size that the model takes.", "HxW")] = None,
    output: Annotated[str | None, about("Which output is the answer.", "NAME|INDEX")] = None,
    output_range: Annotated[
        str | None, about("The values of black and white in the answer.", "LO:HI|input|logits")
    ] = None,
) -> None:
    """Only its signature is used."""


def given_feed(given: dict[str, Any]) -> Any:
    """The feed's options among a command's, as the library takes them."""
    return {name: given[name] for name in FeedOptions.__annotations__}
