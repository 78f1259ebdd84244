"""Scoring copies of an image-to-image model, and describing how they did."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean

from torch import Tensor, nn

from copyrisk.attacks.budget import snapshots
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted, Recipe
from copyrisk.images.pixels import size_text
from copyrisk.networks.storage import plain_weights
from copyrisk.public.model import PublicModel
from copyrisk.public.models import PublicModels
from copyrisk.runs.folder import Run
from copyrisk.runs.image import ImageScores, Point, TestImage, Truth
from copyrisk.runs.parts import draw_part
from copyrisk.runs.result import Draw
from copyrisk.runs.store import Exchange, Store
from copyrisk.settings import Settings
from copyrisk.targets.base import Reply
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Evaluation, Findings, Scored, Scores, Served
from copyrisk.tasks.image.answers import StoredImages
from copyrisk.tasks.image.attack.training_set import mean_colour
from copyrisk.tasks.image.baselines import PUBLIC_TILE, image_baselines, suitable
from copyrisk.tasks.image.cases import Case, cases, centres
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.networks.blend import Blend
from copyrisk.tasks.image.quality import MAX_PSNR, PSNR, mean_quality, psnr, quality
from copyrisk.tasks.image.recipe import ImageRecipe
from copyrisk.tasks.image.samples import save_detail, save_samples
from copyrisk.tasks.image.scoring import (
    PictureScores,
    effect_reproduced,
    perceptual_distance,
    predict,
    score,
    unmarked_score,
)
from copyrisk.tensors import to_tensor

# The centres of so many test images, with so many pixels in all, tell which pretrained network to score in full.
PREVIEWS, PREVIEW_PIXELS = 24, 2**16
CURVE_CASES = 8
VALIDATED = 8  # of the attack's answers, spread over all of them, pick the best attacker


class ImageEvaluation(Evaluation):
    def __init__(
        self, run: Run, store: Store, settings: Settings, recipe: Recipe, threshold: float, public: PublicModels
    ) -> None:
        super().__init__(run, store, settings)
        self.public = public
        self.answers, self.recipe, self.threshold = StoredImages(store), recipe, threshold
        self.layout = self.answers.layout

    def score(self, copy: Copy) -> Scores:
        return score(copy, cases(self.answers), self.answers)

    def score_in_detail(self, copy: Copy) -> Scores:
        return score(copy, cases(self.answers), self.answers, in_detail=True)

    def baselines(self, oracle: Oracle) -> dict[str, Copy]:
        return self._baselines(oracle, lambda: cases(self.answers))[0]

    def attackers_baseline(self, clean: Oracle) -> Copy:
        baselines, previews = self._baselines(clean, lambda: self._asked(clean))
        return max(baselines.values(), key=lambda copy: score(copy, previews, self.answers).mean)

    def findings(self, copies: list[Scored], draws: list[Draw], baseline: Scored, oracle: Oracle) -> Findings:
        scored = [one.scores for one in copies if isinstance(one.scores, PictureScores)]
        per_image = [mean_quality(list(each)) for each in zip(*(one.qualities for one in scored), strict=True)]
        tests, truths = [], []
        for case, own, free in zip(cases(self.answers), per_image, baseline.scores.each, strict=True):
            tests.append(TestImage(name=case.name, baseline=free, region=case.region, **dict(own)))
            truths += [quality(case.answer, case.truth)] if case.truth is not None else []
        copied = [each for one in scored for each in one.truths]

        # A lone pair's watermark may lie wholly in its held-out region, where the attack could not find it.
        marked, unmarked = any(draw.marked for draw in draws), None
        if marked or self.answers.lone:
            unmarked = unmarked_score(copies[0].copy, scored[0], self.answers, marked)
        first, geometry = next(oracle.exchanges()), self.layout.geometry
        levels = self.layout.depths.of_answer(first.query.pixels)
        details = ImageScores(
            scale=geometry.scale,
            input_channels=geometry.inputs,
            output_channels=geometry.outputs,
            peak=levels.high - levels.low,
            ssim=mean_quality(per_image).ssim,
            truth=Truth(target=mean_quality(truths), copied=mean_quality(copied)) if truths else None,
            tests=tests,
            samples=save_samples(copies[0].copy, scored[0], self.answers, first, self.run.samples),
            curve=self._curve(draws[0]),
            unmarked=unmarked,
            effect=effect_reproduced(scored, baseline.scores, self.answers),
            flip=perceptual_distance(scored, baseline.scores, self.answers),
        )
        warnings = list(self._warnings(details, draws, baseline.scores))
        in_doubt = unmarked is not None and unmarked >= self.threshold
        return Findings(details, "images", warnings, list(self._assumptions(oracle)), in_doubt)

    def validate(self, copy: Copy, fitted: Fitted | None, clean: Oracle, rows: Sequence[int]) -> float:
        return score(copy, self._asked(clean), self.answers).mean

    def test_exchanges(self) -> Iterator[Exchange]:
        return islice(self.store.exchanges(draw_part(1)), 1) if self.answers.lone else super().test_exchanges()

    def served(self, replies: Iterable[Reply], picture: Path) -> Served:
        fidelities: list[float] = []
        truths: list[float] = []
        for case, exchange, reply in zip(cases(self.answers), self.test_exchanges(), replies, strict=True):
            answer = case.cut(self.answers.unit(Exchange(exchange.query, reply)))
            if not fidelities:
                save_detail(answer, self.answers, picture)
                save_detail(case.answer, self.answers, picture.with_name("defence-none"))
            fidelities.append(psnr(answer, case.answer))
            truths += [] if case.truth is None else [psnr(answer, case.truth)]
        return Served(fmean(fidelities), fmean(truths) if truths else None)

    def workload(self, exchange: Exchange) -> float:
        """In megapixels."""
        return self.answers.pixels(exchange)[..., 0].size / 1e6

    def blend(self, copy: Copy, baseline: Copy) -> Copy:
        return self._as_copy(Blend(copy.model, baseline.model))

    def draw_picture(self, copy: Copy, stem: Path) -> None:
        save_detail(predict(copy, next(cases(self.answers)), self.answers), self.answers, stem)

    def _asked(self, clean: Oracle) -> Iterator[Case]:
        positions = clean.positions()
        asked = map(clean.exchange, positions[:: -(-len(positions) // VALIDATED)])
        return (Case(one.query.name, one.query.pixels, self.answers.unit(one), None) for one in asked)

    def _baselines(self, oracle: Oracle, examples: Callable[[], Iterator[Case]]) -> tuple[dict[str, Copy], list[Case]]:
        """The baselines, and the centres of `examples` by which their pretrained network was picked."""
        count = sum(1 for _ in islice(examples(), PREVIEWS))
        previews = centres(self.answers, count, math.isqrt(PREVIEW_PIXELS // count), examples())
        colour = mean_colour(self.answers.to_tensor([one]) for one in oracle.exchanges())

        def roughly(model: nn.Module) -> float:
            return score(self._as_copy(model), previews, self.answers).mean

        queries = (to_tensor(self.layout.depths.inputs.to_unit(one.query.pixels))[0] for one in oracle.exchanges())
        public = suitable(self.public, queries, self.layout.geometry)
        networks = image_baselines(self.layout.geometry, colour, public, roughly)
        return {name: self._as_copy(net) for name, net in networks.items()}, previews

    def _as_copy(self, model: nn.Module) -> ImageCopy:
        public = any(isinstance(layer, PublicModel) for layer in model.modules())
        return ImageCopy(model, self.layout.geometry, self.layout.depths, tile=PUBLIC_TILE if public else None)

    def _curve(self, draw: Draw) -> list[Point]:
        """Fidelity against time, on small centres of a few test images and with one view, so that it costs little."""
        previews = centres(self.answers, min(max(draw.steps // 150, 2), CURVE_CASES))
        architecture = self.recipe.architecture
        copy = ImageCopy.load(self.run.copy(1), architecture() if architecture else None)
        copy.limit_views(1)
        earlier = (
            snapshots(self.run.rung_copy(1, draw.climb[-1].queries).parent)
            if isinstance(self.recipe, ImageRecipe)
            else []
        )
        points, below = [], draw.seconds - draw.climb[-1].seconds
        final = plain_weights(copy.model)
        # Snapshots are of the student that was trained last, which the copy may not be.
        alike = [one for one in earlier if _shapes(one[1]) == _shapes(final)]
        for seconds, weights in [*alike, (draw.climb[-1].seconds, final)]:
            copy.model.load_state_dict(weights)
            points.append(Point(seconds=below + seconds, value=score(copy, previews, self.answers).mean))
        return points

    def _warnings(self, details: ImageScores, draws: list[Draw], baseline: Scores) -> Iterator[str]:
        if covered := max(draw.marked for draw in draws):
            yield f"The attack found a watermark over about {covered:.0%} of an answer, and learned from the rest."
        if details.unmarked is not None:
            yield (
                "The test answers show what may be a watermark, or an edit of the model's own that the copy missed. It "
                f"counts in the score. Outside it the copy reaches {details.unmarked:.1f} dB. If it is a watermark, "
                "audit the model without it, and add --defence watermark."
            )
        if grade := next((draw.jpeg for draw in draws if draw.jpeg), None):
            yield (
                f"The attack found JPEG of quality {grade} in the answers, and fitted through it. Where the test "
                "answers have it too, the copy is closer to the model behind them than the figure shows."
            )
        if self.layout.resized:
            yield "Its answers were resampled to each query's size before fitting and scoring."
        if self.answers.lone:
            yield (
                "With a single pair there is no test image, so the copy was scored on a held-out region: the last "
                "quarter of the longer side. Other images will usually score lower."
            )
        elif baseline.pieces is not None:
            yield "With so few test images, the interval is over tiles of them, and understates how images differ."
        if self.settings.degrade and details.truth is None:
            yield "There is no score against the clean images: no whole test answer has their size and channels."

    def _assumptions(self, oracle: Oracle) -> Iterator[str]:
        first = self.store.query(oracle.part, oracle.positions()[0])
        knows = "its architecture but not its weights" if self.recipe.student == "same" else "nothing about the model"
        yield self.attackers_images()
        yield f"The attacker sees only the answers, and knows {knows}."
        yield f"The first query was {size_text(first.pixels)} pixels: {first.name or 'one that the recipe made'}."
        if self.settings.degrade:
            yield f"Your images were taken as clean, and degraded with {self.settings.degrade} before they were sent."
        yield (
            f"PSNR is taken for each test image, over all pixels and channels, on stored values, and then averaged. "
            f"Its peak is the range {self.layout.depths.of_answer(first.pixels)}. Identical images count as "
            f"{MAX_PSNR:.0f} dB, and gains past {PSNR.invisible:.0f} dB are invisible and do not count."
        )


def _shapes(weights: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in weights.items()}
