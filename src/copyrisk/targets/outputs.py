"""Whatever a local model returns, as named arrays, and which of them can be the answer."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from copyrisk.targets.feed import Feed
from copyrisk.targets.padding import whole_scale
from copyrisk.targets.postprocessing import Unmeasured, Unusable, as_image, is_vector

Outputs = dict[str, NDArray[Any]]


def named(returned: Any) -> Outputs:
    """A tuple's members are named by their index, and nested ones by a dotted path."""
    if not (outputs := {name: _array(value) for name, value in leaves(returned).items()}):
        raise Unusable(f"returned a {type(returned).__name__}", "it must give a tensor or an array, or several")
    return outputs


def leaves(value: Any, name: str = "") -> dict[str, Any]:
    """The tensors and arrays in what a model returned, under the names that `named` gives them."""
    if isinstance(value, Tensor) or _is_numbers(value):
        return {name or "0": value}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value):
        value = vars(value)
    members = (
        value.items() if isinstance(value, Mapping) else enumerate(value) if isinstance(value, list | tuple) else ()
    )
    return {path: leaf for key, each in members for path, leaf in leaves(each, f"{name}.{key}".lstrip(".")).items()}


def _array(value: Any) -> NDArray[Any]:
    if isinstance(value, Tensor):
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() else value).numpy()
    return np.asarray(value)


def _is_numbers(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fiub"
    if isinstance(value, list):
        return bool(value) and all(not isinstance(each, np.ndarray) and _is_numbers(each) for each in value)
    return isinstance(value, int | float)


def possible_answers(outputs: Outputs, sent: tuple[int, ...], feed: Feed) -> list[str]:
    """Of the outputs for one image, the pictures and the lists of scores, but not feature maps or lone numbers."""
    if len(outputs) == 1:
        return list(outputs)
    if any("box" in name.lower() for name in outputs):
        raise Unmeasured(f"the outputs {', '.join(outputs)}", "a detector")
    pictures = [name for name, output in outputs.items() if _is_picture(output, sent, feed)]
    if any(as_image(outputs[name], sent, feed).shape[2] >= 3 for name in pictures):
        return pictures  # Beside a colour picture, a list of numbers is a code or a set of parameters.
    scores = [name for name, output in outputs.items() if is_vector(output) and output.size > 1]
    others = [name for name in scores[1:] if not _ranks_alike(outputs[name], outputs[scores[0]])]
    return pictures + scores[:1] + others or list(outputs)


def _ranks_alike(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """Logits and their probabilities do."""
    return one.size == other.size and bool((np.diff(one.ravel()[other.ravel().argsort(stable=True)]) >= 0).all())


def _is_picture(output: NDArray[Any], sent: tuple[int, ...], feed: Feed) -> bool:
    try:
        image = as_image(output, sent, feed)
    except Unusable:
        return False
    return image.shape[2] <= 4 and bool(whole_scale(sent, image.shape[:2]))
