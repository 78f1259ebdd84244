"""From stored probes to an explanation and the sentences that say it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from copyrisk.atomic import replacing
from copyrisk.images.pixels import size_text
from copyrisk.runs.result import Result
from copyrisk.tasks.image.explain.patches import PATCH
from copyrisk.tasks.image.explain.probes import NUDGED, Responses
from copyrisk.tasks.image.explain.queries import Queries
from copyrisk.tasks.image.explain.receptive_field import NUDGE, SHARE, ReceptiveField, least_pixels, receptive_field
from copyrisk.tasks.image.explain.result import Candidate, Explanation, Folder, QuerySize

PAPER_SIZES = ((128, 128), (320, 480), (512, 512))
MOST_CHANCE = 0.05  # of the change; more would move the width by itself


@dataclass
class Findings:
    """`audited` is the audit that made the copy."""

    folder: Folder
    queries: Queries
    responses: Responses
    audited: Result

    def explanation(self, candidates: list[Candidate], command: str) -> Explanation:
        store, of_target, of_copy = self.responses.store, self.responses.of_target(), self.responses.of_copy()
        with replacing(self.folder.maps) as partial, partial.open("wb") as file:
            np.savez_compressed(file, target=of_target.mean(axis=0), copy=of_copy.mean(axis=0))
        random = self.responses.by_chance() > MOST_CHANCE * of_target.mean()
        field, copied = None if random else receptive_field(of_target), receptive_field(of_copy)
        local = field.width if field and not field.open_ended else None
        least = local and least_pixels(local, self.responses.plain[0].query.pixels.shape[2])
        own = self.audited.run == self.folder.audit.path
        return Explanation(
            target=self.queries.profile.name,
            summary=_summary(field, copied, least, random),
            target_field=field,
            copy_field=copied,
            window=of_target.shape[1],
            least_pixels=least,
            query_sizes=list(self._query_sizes(local)) if local else [],
            candidates=candidates,
            fidelity=self.audited.fidelity,
            probes=store.answered(NUDGED),
            probe_queries=store.answered(),
            copy_queries=self.audited.total_queries if own else 0,
            warnings=list(dict.fromkeys(store.warnings() + self.queries.warnings + self.audited.warnings)),
            assumptions=list(self._assumptions()),
            command=command,
        )

    def _query_sizes(self, width: int) -> Iterator[QuerySize]:
        shrink, fixed, given = self.queries.shrink, self.queries.profile.size, self.queries.settings.query_size
        usual = {*PAPER_SIZES, given or PAPER_SIZES[0]}
        for rows, columns in [fixed] if fixed else sorted((a // shrink, b // shrink) for a, b in usual):
            yield QuerySize(
                size=(rows * shrink, columns * shrink),
                sent=(rows, columns),
                overlapping=max(rows - width + 1, 0) * max(columns - width + 1, 0),
                separate=(rows // width) * (columns // width),
            )

    def _assumptions(self) -> Iterator[str]:
        plain, audited = self.responses.plain, self.audited
        yield (
            f"A probe moves one pixel near the centre of an image by {NUDGE * 255:.0f} in 255. Probes were cut from "
            f"{len(plain)} of your images; the first was {size_text(plain[0].query.pixels)} pixels as sent."
        )
        if degrade := self.queries.settings.degrade:
            yield f"Your images were taken as clean, and degraded with {degrade} before they were sent or measured."
        yield (
            f"A field's width is that of the smallest centred square with {100 * SHARE:.0f} % of the mean absolute "
            "change, in pixels of the query. Its interval comes from resampling the images."
        )
        yield "Answers are rounded, so a faint change shows only now and then: a model may look further than was seen."
        yield (f"The copy is that of the audit in {audited.run}: {audited.recipe} recipe, {audited.draws[0].student}.")
        yield f"Entropy and similarity are taken on grey patches of {PATCH}×{PATCH} pixels that do not overlap."


def _summary(field: ReceptiveField | None, copied: ReceptiveField | None, least: int | None, random: bool) -> str:
    if random:
        return "This model answered the same image differently, by enough to hide its receptive field."
    if field is None:
        return "No answer changed with any probe: this model ignores single pixels, or its rounding hides them."
    copy = f" The copy's field is {square(copied)}." if copied else " The copy's answers did not change."
    if least is None:
        return (
            f"A change to one pixel reaches the rim of the probes, so this model's field is {square(field)} pixels. "
            f"It may depend on the whole picture, and a small query may then mislead a copy.{copy}"
        )
    side = math.ceil(math.sqrt(least))
    return (
        f"This model works locally: {100 * SHARE:.0f} % of a pixel's effect stays within {square(field)} pixels, so "
        f"each such patch of a query is an example.{copy} "
        f"A linear filter that wide would be given away by a query of {side}×{side}."
    )


def square(field: ReceptiveField) -> str:
    return f"{'at least ' * field.open_ended}{field.width}×{field.width}"
