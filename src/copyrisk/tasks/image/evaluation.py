"""Fit and judge copies of an image-to-image model, from stored answers alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import nn

from copyrisk.attacks.budget import snapshots
from copyrisk.images.pixels import size_text
from copyrisk.papers.single_query import recipe as paper
from copyrisk.pipeline.fitting import Fit
from copyrisk.progress import Progress
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Baseline, Draw, ImageScores, Point, Result, TestImage, Truth
from copyrisk.runs.store import REPEAT, TEST, Store, draw_part
from copyrisk.runs.verdict import estimate, judge, sentence
from copyrisk.settings import Settings
from copyrisk.tasks.image.answers import Evidence
from copyrisk.tasks.image.attack import fast
from copyrisk.tasks.image.attack.job import Job, Pair, mean_colour
from copyrisk.tasks.image.baselines import image_baselines
from copyrisk.tasks.image.copy import ImageCopy, plain_weights, save_copy
from copyrisk.tasks.image.quality import MAX_PSNR, mean_quality, quality
from copyrisk.tasks.image.samples import save_samples
from copyrisk.tasks.image.scoring import Scores, centres, curve, marks_in_tests, score
from copyrisk.tasks.image.student import Student
from copyrisk.tensors import to_tensor

THRESHOLD = 34.15  # dB: the first paper's bar, an RMSE of 5 in 255
MARGIN = 0.5  # dB over the baseline that matter: a tenth of the squared error
INVISIBLE = 50.0  # dB past which errors are under one step in 255, and further gains do not count
FIT_PIXELS = 24_000_000  # of answers, held in memory for one fit
GLIMPSES, GLIMPSED_PIXELS = 24, 2**16  # of test images, whose centres tell which pretrained network to score in full
RECIPES = {"fast": fast, "paper": paper}


@dataclass
class ImageAudit:
    run: Run
    store: Store
    settings: Settings
    student: Student
    progress: Progress

    def result(self, target: str, command: str) -> Result:
        self.evidence = evidence = Evidence(self.store)
        draws = range(1, self.settings.draws + 1)
        fits = [self._fit(draw) for draw in draws]

        self.progress("Scoring", 0)
        copies = [ImageCopy.load(self.run.copy(draw)) for draw in draws]
        marked = any(fit.marked for fit in fits)
        if marked or evidence.lone:  # a lone pair's mark may lie wholly in its held-out region
            evidence.marks = marks_in_tests(copies[0], evidence, marked)
        self.scored = scored = [score(copy, evidence.cases(), full=True) for copy in copies]
        self.progress("Scoring", 0.5)
        count = min(len(scored[0].images), GLIMPSES)
        glimpses = centres(evidence, count, math.isqrt(GLIMPSED_PIXELS // count))
        colour = mean_colour(self._pairs(1))
        models = image_baselines(evidence.geometry, colour, lambda model: score(self.as_copy(model), glimpses).mean)
        free = {name: score(self.as_copy(model), evidence.cases()) for name, model in models.items()}
        baselines = sorted((Baseline(name=n, value=s.mean) for n, s in free.items()), key=lambda b: -b.value)
        self.free = best = free[baselines[0].name]
        self.free_model = models[baselines[0].name]

        threshold = self.settings.threshold or THRESHOLD
        value = float(np.mean([scores.mean for scores in scored]))
        fidelity = estimate("psnr", value, np.mean([scores.samples for scores in scored], axis=0))
        gain = estimate("psnr", *_gain(scored, best, max(INVISIBLE, threshold + 2 * MARGIN)))
        verdict = judge(value, best.mean, gain, threshold, MARGIN)
        queries, seconds = max(fit.queries for fit in fits), max(fit.seconds for fit in fits)
        evaluation = self.store.answered(TEST) + self.store.answered(REPEAT)
        self.progress("Scoring", 0.8)
        return Result(
            kind="image",
            verdict=verdict,
            summary=sentence(verdict, value, baselines[0], threshold, queries, seconds, "{:.4g} dB".format),
            target=target,
            recipe=self.settings.recipe,
            queries=queries,
            evaluation_queries=evaluation,
            total_queries=self.store.answered(),
            seconds=seconds,
            threshold=threshold,
            fidelity=fidelity,
            baseline=baselines[0],
            gain=gain,
            baselines=baselines,
            draws=[fit.model_copy(update={"fidelity": s.mean}) for fit, s in zip(fits, scored, strict=True)],
            images=self._details(copies[0], scored, best, fits[0]),
            warnings=list(self._warnings(best, fits)),
            assumptions=list(self._assumptions()),
            command=command,
        )

    def as_copy(self, model: nn.Module) -> ImageCopy:
        return ImageCopy(model, self.evidence.geometry, self.evidence.depths)

    def job(self, draw: int) -> Job:
        pairs = self._pairs(draw)
        levels = self.evidence.depths.of_answer(self.evidence.first.pixels)
        quantum = 0 if levels.dtype == "float32" else 1 / levels.high
        name, own = self.student.name, self.student.architecture()
        return Job(pairs, self.evidence.geometry, mean_colour(pairs), quantum, name, own)

    def _pairs(self, draw: int) -> list[Pair]:
        pairs: list[Pair] = []
        pixels = 0
        for x, y in self.evidence.pairs(draw):
            if pixels >= FIT_PIXELS:
                self.store.warn([f"To bound memory, a fit used only its first {len(pairs)} answers."])
                break
            pairs.append((to_tensor(x), to_tensor(y)))
            pixels += y[..., 0].size
        return pairs

    def _fit(self, draw: int) -> Draw:
        fit, recipe = Fit(self.run, draw), RECIPES[self.settings.recipe]
        if recorded := fit.recorded():
            return recorded
        fitting = fit.begin(self.settings, recipe.BUDGET, self.progress)
        fitted = recipe.fit(self.job(draw), fitting)
        with fitting.paused():
            save_copy(fitted.model, fitted.blueprint, self.evidence.depths, self.run.copy(draw))
        queries, student = self.store.answered(draw_part(draw)), fitted.blueprint.student
        return fit.record(fitting, queries, student, fitted.notes, marked=fitted.marked, jpeg=fitted.jpeg)

    def _details(self, copy: ImageCopy, scored: list[Scores], best: Scores, fit: Draw) -> ImageScores:
        evidence, geometry = self.evidence, self.evidence.geometry
        per_image = [mean_quality(list(each)) for each in zip(*(s.qualities for s in scored), strict=True)]
        tests, truths = [], []
        for case, own, free in zip(evidence.cases(), per_image, best.images, strict=True):
            tests.append(TestImage(name=case.name, baseline=free, region=case.region, **dict(own)))
            truths += [quality(case.answer, case.truth)] if case.truth is not None else []
        copied = [one for scores in scored for one in scores.truths]
        levels = evidence.depths.of_answer(evidence.first.pixels)
        return ImageScores(
            scale=geometry.scale,
            input_channels=geometry.inputs,
            output_channels=geometry.outputs,
            peak=levels.high - levels.low,
            ssim=mean_quality(per_image).ssim,
            truth=Truth(target=mean_quality(truths), copied=mean_quality(copied)) if truths else None,
            tests=tests,
            samples=save_samples(copy, scored[0], evidence, self.run.samples),
            curve=self._curve(fit),
        )

    def _curve(self, fit: Draw) -> list[Point]:
        copy = ImageCopy.load(self.run.copy(1), self.student.architecture())
        history = [*snapshots(self.run.work(1)), (fit.seconds, plain_weights(copy.model))]
        return curve(copy, history, self.evidence, fit.steps)

    def _warnings(self, best: Scores, fits: list[Draw]) -> Iterator[str]:
        yield from self.store.warnings()
        if covered := max(fit.marked for fit in fits):
            yield f"The attack found a watermark over about {covered:.0%} of an answer, and learned from the rest."
        if count := sum(mark is not None for mark in self.evidence.marks):
            yield f"Test answers with a watermark ({count}) were scored outside it, for copy and baselines alike."
        if grade := next((fit.jpeg for fit in fits if fit.jpeg), None):
            yield (
                f"The attack found JPEG of quality {grade} in the answers, and fitted through it. Where the test "
                "answers have it too, the copy is closer to the model behind them than the figure shows."
            )
        if self.evidence.resizes:
            yield "Its answers were resampled to each query's size before fitting and scoring."
        if self.evidence.lone:
            yield (
                "With a single pair there is no test image, so the copy was scored on a held-out region: the last "
                "quarter of the longer side. Other images will usually score lower."
            )
        elif best.by_tiles:
            yield "With so few test images, the interval is over tiles of them, and understates how images differ."
        if self.settings.degrade and next(self.evidence.cases()).truth is None:
            yield "There is no score against the clean images: no whole test answer has their size and channels."

    def _assumptions(self) -> Iterator[str]:
        evidence, settings = self.evidence, self.settings
        first = evidence.first
        knows = "its architecture but not its weights" if self.student.name == "same" else "nothing about the model"
        yield f"The attacker has images like yours, sees only the answers, and knows {knows}."
        yield f"The first query was {size_text(first.pixels)} pixels: {first.name}."
        if settings.degrade:
            yield f"Your images were taken as clean, and spoilt with {settings.degrade} before they were sent."
        yield (
            f"PSNR is taken for each test image, over all channels and borders, on stored values, and then "
            f"averaged. Its peak is the range {evidence.depths.of_answer(first.pixels)}. Identical images count "
            f"as {MAX_PSNR:.0f} dB."
        )
        yield "Test answers never reached the fit, the choice of query, or when to stop. They are counted apart."
        yield (
            f"A gain is clear if it is at least {MARGIN} dB and its 95 % paired interval lies above zero. "
            f"Gains past {INVISIBLE:.0f} dB are invisible and do not count."
        )
        if settings.draws > 1:
            yield f"Figures are means over {settings.draws} copies with their own queries. Pictures show the first."


def _gain(scored: list[Scores], baseline: Scores, ceiling: float) -> tuple[float, np.ndarray]:
    """The mean of the paired differences, and the samples for its interval."""

    def paired(copies: list[list[float]], free: list[float]) -> np.ndarray:
        return np.asarray(np.minimum(copies, ceiling).mean(axis=0) - np.minimum(free, ceiling))

    by_image = paired([scores.images for scores in scored], baseline.images)
    return float(by_image.mean()), paired([scores.samples for scores in scored], baseline.samples)
