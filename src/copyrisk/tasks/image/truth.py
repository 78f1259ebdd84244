"""Scoring a target and its copies against true answers that the user has."""

from statistics import fmean

from copyrisk.errors import InputError
from copyrisk.images.pairs import match_pairs
from copyrisk.images.pixels import Ranges, centre_crop, size_text, with_channels
from copyrisk.images.sources import Source
from copyrisk.runs.folder import Run
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Store
from copyrisk.tasks.image.answers import picture_in
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.quality import psnr


def against_truth(run: Run, test: Source, truth: Source) -> tuple[float, float]:
    """The mean PSNR of the target and of its copies to `truth`, which is paired with the test images."""
    result, partners = run.result(), {image.name: partner for image, partner in match_pairs(test, truth)}
    copies = [ImageCopy.load(run.copy(draw)) for draw in range(1, len(result.draws) + 1)]
    ranges = Ranges.measure(partner.load() for partner in partners.values())
    target, copied = [], []
    with Store(run.ledger) as store:
        for exchange in store.exchanges(TEST):
            query, partner = exchange.query.pixels, partners[exchange.query.name]
            answer = picture_in(exchange)
            clean = with_channels(centre_crop(partner.load(), *answer.shape[:2]), answer.shape[2], partner.name)
            if clean.shape != answer.shape:
                raise InputError(f"the truth {partner.name} is {size_text(clean)}, and its answer {size_text(answer)}")
            clean, unit = ranges.to_unit(clean), copies[0].depths.of_answer(query).to_unit
            target.append(psnr(unit(answer), clean))
            copied += [psnr(unit(copy(query)), clean) for copy in copies]
    return fmean(target), fmean(copied)
