"""The best linear filter for some windows, in closed form."""

import copy

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.tasks.image.attack.windows import Windows
from copyrisk.tasks.image.networks.linear import REACH, TAPS, Filter

RIDGES = (1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
EDGES = ("replicate", "constant", "reflect")
SEARCHED, OUTLIER = 3000, 9  # equations; times the median squared error
ROUNDING = (0.3 / 255) ** 2  # or beside a flat background, every edge would stand out


def refitted(base: Filter, train: Windows, check: Windows) -> Filter:
    """`base` plus the filter that best explains what it leaves. It takes the firmest ridge that `check` allows."""
    columns, wanted = _without_outliers(*_equations(train.minus(base(train.x)), base.scale))
    gram, moment = ((columns.T @ other / max(len(columns), 1)) for other in (columns, wanted))
    candidates = []
    for ridge in RIDGES:
        penalty = ridge * torch.eye(len(gram), dtype=gram.dtype)
        solution = torch.linalg.solve(gram + penalty, moment).T.to(base.weight)
        candidate = copy.deepcopy(base)
        candidate.weight += solution[:, :-1].view_as(base.weight)
        candidate.bias += solution[:, -1] - 0.5 * solution[:, :-1].sum(1)
        candidates.append(candidate)
    edges = _best_edges(candidates[len(RIDGES) // 2], train)
    for candidate in candidates:
        candidate.edges = edges
    errors = [check.typical_error(candidate(check.x)) for candidate in candidates]
    return [one for one, error in zip(candidates, errors, strict=True) if error <= 1.05 * min(errors)][-1]


def _equations(windows: Windows, scale: int) -> tuple[Tensor, Tensor]:
    """One for each input pixel whose surroundings are all known and whose answer is not clipped.

    They are solved on the CPU, since not every GPU has float64.
    """

    def per_pixel(planes: Tensor) -> Tensor:
        inner = F.pixel_unshuffle(planes, scale)[:, :, REACH:-REACH, REACH:-REACH]
        return inner.movedim(1, -1).flatten(0, 2)

    if windows.x.shape[-1] < len(TAPS):
        taps = windows.x.new_zeros(0, windows.x.shape[1] * len(TAPS) ** 2)
        return F.pad(taps, [0, 1]).cpu().double(), per_pixel(windows.y).cpu().double()
    usable = per_pixel(windows.weight * (windows.clipped == 0)).all(1)
    taps = F.unfold(windows.x - 0.5, len(TAPS)).mT.flatten(0, 1)[usable]
    return F.pad(taps, [0, 1], value=1).cpu().double(), per_pixel(windows.y)[usable].cpu().double()


def _without_outliers(columns: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Drop the equations that stand out, as under a watermark, if the rest can then be solved far better."""
    few = slice(None, None, len(columns) // SEARCHED + 1)
    ridge = 1e-6 * torch.eye(columns.shape[1]).to(columns)

    def solved(rows: Tensor, sides: Tensor) -> Tensor:
        return torch.linalg.solve(rows.T @ rows + ridge, rows.T @ sides)

    def misses(solution: Tensor, part: slice) -> Tensor:
        return (columns[part] @ solution - wanted[part]).square().mean(1) + ROUNDING

    if len(columns) < 4 * columns.shape[1]:
        return columns, wanted
    solution = solved(columns[few], wanted[few])
    first = left = misses(solution, few)
    for _ in range(3):
        kept = left <= OUTLIER * left.median()
        solution = solved(columns[few][kept], wanted[few][kept])
        left = misses(solution, few)
    if left.median() >= first.median() / 4:
        return columns, wanted
    kept = misses(solution, slice(None)) <= OUTLIER * left.median()
    return columns[kept], wanted[kept]


def _best_edges(base: Filter, train: Windows) -> str:
    """How the target seems to extend an image past its rim. Another way must be clearly better."""

    def error(edges: str) -> float:
        base.edges = edges
        return train.error(base(train.x)) * (0.9 if edges == EDGES[0] else 1)

    return min(EDGES, key=error)
