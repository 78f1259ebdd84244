"""How the fast recipe sizes its backbones and its network for the work that it may do."""

import math

from pydantic import BaseModel

from copyrisk.attacks.budget import Budget
from copyrisk.devices import current_device, measured_speed
from copyrisk.networks import pretrained
from copyrisk.settings import Size
from copyrisk.tasks.transfer.inputs import Inputs
from copyrisk.tasks.transfer.networks.backbones import Dino, Pretrained, ResNet

STEP_FLOPS = 1e10  # the work that one of `--steps` stands for
FEATURES, MOST_FEATURES = 0.25, 0.7  # of the work: what the backbones are sized for, and what they may take at most
SURVEY, SURVEY_SIDE, MOST_SURVEYED = 0.04, 64, 2000  # of the work, pixels a side and images, to choose queries by
FEWEST_ANSWERS = 256  # that are used whatever the time
PLANE_VALUES = 2**19  # in an answer on the grid
MEMORY, FEWEST_PIXELS = 2**30, 128**2  # bytes for all planes of a fit, for which the grid may shrink to this
MOST_VECTORS = 3000  # that the head is fitted to. The network learns from all.
TUNED_PIXELS = 72**2


class Plan(BaseModel):
    """It follows from the whole climb's work, so all rungs have the same backbones and share their features."""

    backbones: dict[str, Size]
    size: Size  # that the trained network sees
    most: int  # answers that get features
    unavailable: list[str] = []  # backbones that could not be downloaded


def work_of(budget: Budget) -> float:
    top = budget.top
    return measured_speed(current_device()) * top.seconds if top.seconds else STEP_FLOPS * (top.steps or 0)


def surveyed(work: float, queries: int) -> int:
    """How many of the pool's images the queries are chosen from."""
    return int(min(8 * queries, MOST_SURVEYED, SURVEY * work / ResNet.flops((SURVEY_SIDE, SURVEY_SIDE))))


def plan_planes(inputs: Inputs, columns: int, queries: int, work: float) -> Plan:
    size = _affordable(Dino, inputs.size, FEATURES * work / queries, (336, 280, 224, 168, 112, 56), pretrained.PATCH)
    each = 2 * (2 * inputs.channels + 2 * columns)  # bytes for a pixel: its image, its answer and its start
    pixels = min(PLANE_VALUES / columns, max(MEMORY / (each * queries), FEWEST_PIXELS))
    grid = _with_area(inputs.size, min(pixels, math.prod(inputs.size)))
    most = min(max(MOST_FEATURES * work / Dino.flops(size), FEWEST_ANSWERS), MEMORY / (each * math.prod(grid)))
    found = pretrained.available(Dino.repository)
    return Plan(
        backbones={"dino-patches": size} if found else {},
        size=grid,
        most=max(round(most), min(queries, 16)),
        unavailable=[] if found else [Dino.title],
    )


def plan_vectors(inputs: Inputs, queries: int, work: float, fixed: dict[str, Size]) -> Plan:
    """`fixed` are the backbones whose own vectors are the target's, and which need no help from the other."""
    each = FEATURES * work / min(queries, MOST_VECTORS)
    kinds: dict[str, type[Pretrained]] = {"resnet": ResNet, "dino": Dino}
    sizes = fixed or {
        "resnet": _affordable(ResNet, inputs.size, each / 4, (224, 160, 128, 96, 64), 16),
        "dino": _affordable(Dino, inputs.size, each, (224, 168, 112, 84, 56), pretrained.PATCH),
    }
    found = {name: size for name, size in sizes.items() if pretrained.available(kinds[name].repository)}
    cost = sum(kinds[name].flops(size) for name, size in found.items()) or 1
    return Plan(
        backbones=found | {"colours": (4, 4)},
        size=_with_area(inputs.size, min(TUNED_PIXELS, 4 * math.prod(inputs.size)), 8),
        most=round(min(max(MOST_FEATURES * work / cost, FEWEST_ANSWERS), MOST_VECTORS)),
        unavailable=[kinds[name].title for name in sizes if name not in found],
    )


def _affordable(kind: type[Pretrained], image: Size, flops: float, sides: tuple[int, ...], multiple: int) -> Size:
    """The largest size with the area of one of these squares, or else the least. Enlarging far gains nothing."""
    sizes = [_with_area(image, side**2, multiple) for side in sides if side**2 <= 6 * math.prod(image)]
    least = _with_area(image, sides[-1] ** 2, multiple)
    return next((size for size in sizes if kind.flops(size) <= flops), least)


def _with_area(size: Size, pixels: float, multiple: int = 1) -> Size:
    factor = math.sqrt(pixels / math.prod(size)) / multiple
    return max(round(size[0] * factor), 1) * multiple, max(round(size[1] * factor), 1) * multiple
