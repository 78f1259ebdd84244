"""An explanation's charts, as SVG."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm

from copyrisk.reports.drawing import ACCENT, ALARM, FAINT, as_svg, new_axes
from copyrisk.tasks.image.explain.receptive_field import SHARE, Map
from copyrisk.tasks.image.explain.result import Explanation

DECADES, LEAST_RADIUS = 4, 6


def field_maps(maps: dict[str, Map]) -> dict[str, bytes]:
    """All on one logarithmic scale, and cut to where any of them shows a change."""
    peak = np.max(list(maps.values()), axis=0)
    top, centre = peak.max() or 1, len(peak) // 2
    norm = LogNorm(top / 10**DECADES, top, clip=True)
    seen = np.abs(np.argwhere(peak > norm.vmin) - centre).max(initial=0)
    radius, colours = min(max(seen + 1, LEAST_RADIUS), centre), colormaps["magma"].with_extremes(bad="black")
    shown, edge, charts = slice(centre - radius, centre + radius + 1), radius + 0.5, {}
    for name, response in maps.items():
        axes = new_axes(4.4, 3.6)
        drawn = axes.imshow(response[shown, shown], colours, norm, interpolation="none", extent=[-edge, edge] * 2)
        axes.set(xlabel="Pixels from the changed one")
        axes.locator_params(integer=True)
        axes.figure.colorbar(drawn, label="Change in answer ÷ change in pixel", format="%g").minorticks_off()
        charts[name] = as_svg(axes, None, trimmed=True)
    return charts


def share_chart(found: Explanation) -> bytes:
    axes, widest = new_axes(), 2 * LEAST_RADIUS
    for name, field, colour in (("target", found.target_field, ACCENT), ("copy", found.copy_field, ALARM)):
        if field:
            axes.plot(range(1, found.window + 1, 2), 100 * np.array(field.shares), ".-", color=colour, label=name)
            widest = max(widest, min(field.extent + 2, 3 * field.width))
    axes.axhline(100 * SHARE, color=FAINT, linestyle="--", linewidth=1, label="the field's width")
    axes.set(xlabel="Side of the square, in pixels", ylabel="Change within it (%)", ylim=(0, 103))
    axes.set_xlim(0, min(widest, found.window + 1))
    axes.locator_params("x", integer=True)
    return as_svg(axes, "lower right")


def candidate_chart(found: Explanation) -> bytes:
    axes = new_axes()
    points = np.array([(each.entropy, each.similarity) for each in found.candidates])
    axes.scatter(*points.T, s=18, color=[ALARM if each.extremes else ACCENT for each in found.candidates])
    axes.set(xlabel="Patch entropy (bits a pixel)", ylabel="Patch similarity")
    return as_svg(axes, None, trimmed=True)
