"""What a comparison found, in sentences and as a page."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from copyrisk.defences.evidence import CONVINCING
from copyrisk.images.pixels import Pixels, Range, Ranges
from copyrisk.reports.page import TEMPLATES, data_uri, unit_of
from copyrisk.runs.store import Exchange
from copyrisk.targets.base import Prediction, Reply
from copyrisk.tracing.record import Comparison

SHOWN, SIDE = 4, 320
NOT_INNOCENCE = (
    "That does not clear it: a copy may have been made from unmarked answers or from too few, "
    "or may have lost its mark."
)


def summary(found: Comparison) -> str:
    if found.finding == "marked":
        names = " and ".join(f"“{one.customer}”" for one in found.traced if one.customer)
        whose = f"the mark of your answers to {names}" if names else "your mark"
        chance = f"A suspect that never saw your key would show as much with a chance of at most {found.p_value:.1g}."
        return f"This suspect carries {whose}, so it was made from those answers, or passes them on. {chance}"
    if found.finding == "same-model":
        return f"This suspect is your own model, served again: it gives your model's answers, {found.served_again}."
    tested = "No mark was looked for" if found.p_value is None else "No mark was found"
    return f"{tested}, and the suspect's answers are not your model's own. {NOT_INNOCENCE}"


def html(found: Comparison, asked: Sequence[Exchange], suspect: Sequence[Reply]) -> str:
    page = TEMPLATES.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    pairs = zip(asked[:SHOWN], suspect, strict=False)
    rows = [
        (one.query.name, [*map(_shown, (one.query.pixels, one.reply.answer, other.answer))]) for one, other in pairs
    ]
    return page.render(found=found, rows=rows, unit=unit_of(found.kind), convincing=CONVINCING)


def _shown(answer: Pixels | Prediction) -> dict[str, str]:
    if isinstance(answer, Prediction):
        best = sorted(answer.by_class().items(), key=lambda item: -item[1])[:5]
        return {"text": "; ".join(f"{name}: {score:.3g}" for name, score in best) or ", ".join(answer.labels or ())}
    pixels, file = Range().from_unit(Ranges().to_unit(answer)), BytesIO()
    image = Image.fromarray(np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]))
    image.thumbnail((SIDE, SIDE))
    image.save(file, "PNG")
    return {"picture": data_uri(file.getvalue(), "png")}
