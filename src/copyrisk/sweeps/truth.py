"""Where a sweep looks at ground truth: to train on it for comparison, or to score against it."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from copyrisk.errors import InputError
from copyrisk.images.pairs import match_pairs
from copyrisk.images.pixels import Pixels, Ranges, centre_crop, size_text, with_channels
from copyrisk.images.sources import Source
from copyrisk.pipeline.live import Live
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Result
from copyrisk.runs.store import TEST, Store, draw_part
from copyrisk.settings import Settings
from copyrisk.targets.base import Reply
from copyrisk.targets.load import Model
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.dataset import Material
from copyrisk.tasks.image.quality import psnr


class _Unspoilt(Material):
    def spoilt(self, clean: Pixels, purpose: str) -> Pixels:
        return clean


def clean_answers(folder: Path, target: Model, images: Source, test: Source | None = None, **options: Any) -> Path:
    """A run to reuse, with the very queries that the target would get, and the clean images as their answers."""
    settings, run = Settings.of(options), Run(folder)
    with (
        closing(Live(target, images, test, settings)) as live,
        run.claimed("the clean images", live.identity | asdict(settings)),
        closing(Store(run.ledger, write=True)) as store,
    ):
        sent, clean = (
            kind(live.images, live.tests, settings, live.target.describe()) for kind in (Material, _Unspoilt)
        )
        store.add(TEST, sent.test_queries(), (Reply(query.pixels) for query in clean.test_queries()))
        taken = store.origins(TEST)
        for draw in range(1, settings.draws + 1):
            answers = (Reply(query.pixels) for query in clean.attack_queries(draw, taken))
            store.add(draw_part(draw), sent.attack_queries(draw, taken), answers)
        store.warn([*sent.warnings, "No model was asked: this network was trained on the clean images themselves."])
        for name, value in {"ranges": asdict(sent.ranges), "source": "local", "gathered": True}.items():
            store.set_fact(name, value)
    return folder


def against_truth(result: Result, test: Source, truth: Source) -> dict[str, float]:
    """Mean PSNR of target and copies to `truth`, which is paired with the test images."""
    if not result.images:
        raise InputError("the key 'truth' is for image-to-image models")
    run, partners = Run(result.run), {image.name: partner for image, partner in match_pairs(test, truth)}
    copies = [ImageCopy.load(run.copy(draw)) for draw in range(1, len(result.draws) + 1)]
    ranges = Ranges.measure(partner.load() for partner in partners.values())
    target, copied = [], []
    with closing(Store(run.ledger)) as store:
        for exchange in store.exchanges(TEST):
            query, partner = exchange.query.pixels, partners[exchange.query.name]
            answer: Any = exchange.reply.answer
            clean = with_channels(centre_crop(partner.load(), *answer.shape[:2]), answer.shape[2], partner.name)
            if clean.shape != answer.shape:
                raise InputError(f"the truth {partner.name} is {size_text(clean)}, and its answer {size_text(answer)}")
            clean, unit = ranges.to_unit(clean), copies[0].depths.of_answer(query).to_unit
            target.append(psnr(unit(answer), clean))
            copied += [psnr(unit(copy(query)), clean) for copy in copies]
    return {"target_to_truth": fmean(target), "copy_to_truth": fmean(copied)}
