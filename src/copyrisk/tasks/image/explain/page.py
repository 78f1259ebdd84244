"""The page of `copyrisk explain`: one file, built from what is stored, that works offline."""

from pathlib import Path

import numpy as np

from copyrisk.reports.page import TEMPLATES, Figure, data_uri
from copyrisk.tasks.image.explain.charts import candidate_chart, field_maps, share_chart
from copyrisk.tasks.image.explain.findings import square
from copyrisk.tasks.image.explain.receptive_field import ReceptiveField
from copyrisk.tasks.image.explain.result import Explanation, Folder


def key_figures(found: Explanation) -> list[Figure]:
    for_copy = f"{found.copy_queries} to make and score the copy" if found.copy_queries else "none for the copy"
    total = found.probe_queries + found.copy_queries
    return [
        _field("Target's field", found.target_field),
        _field("Copy's field", found.copy_field),
        Figure("Copy to target", f"{found.fidelity.value:.2f} dB", "on its audit's test"),
        Figure("Queries", f"{total:,}", f"{found.probe_queries:,} to probe, {for_copy}"),
    ]


def write_explanation(folder: Folder) -> None:
    found = folder.explanation()
    with np.load(folder.maps) as maps:
        fields = field_maps(dict(maps))
    page = TEMPLATES.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).render(
        found=found,
        figures=key_figures(found),
        picture=lambda index: data_uri((folder.samples / f"{index}.png").read_bytes(), "png"),
        svg=lambda chart: data_uri(chart, "svg+xml"),
        fields=fields,
        shares=share_chart(found),
        scatter=candidate_chart(found),
    )
    folder.write(found.report.name, page)


def _field(name: str, field: ReceptiveField | None) -> Figure:
    if field is None:
        return Figure(name, "–", "could not be measured")
    interval = f"95 % interval {field.low} to {field.high}" if field.low else "too few images for an interval"
    return Figure(name, f"{square(field)} px", interval)
