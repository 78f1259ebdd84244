"""Fit copies of a classifier, each buying its own answers. Then buy the test's, and judge."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from copyrisk.images.uniform import LazyImages
from copyrisk.pipeline.fitting import Fit
from copyrisk.progress import Progress
from copyrisk.runs.classifier import ClassifierScores
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Baseline, Draw, Result
from copyrisk.runs.store import TEST, Store, draw_part
from copyrisk.runs.verdict import judge, sentence
from copyrisk.settings import Settings
from copyrisk.tasks.classifier import details
from copyrisk.tasks.classifier.agreement import FEWEST_TESTS, agreement, paired_gain
from copyrisk.tasks.classifier.answers import predictions, winners
from copyrisk.tasks.classifier.attack.job import Job
from copyrisk.tasks.classifier.copy import ClassifierCopy, Header, recipe_module
from copyrisk.tasks.classifier.dataset import Supply, check_settings, stored_uniform
from copyrisk.tasks.classifier.oracle import LedgerOracle

THRESHOLD = 0.85  # what the second paper's single surrogate reaches on its hardest target
MARGIN = 0.02  # over the baseline, that matters


@dataclass
class ClassifierAudit:
    """`supply` is absent when every answer is already stored."""

    run: Run
    store: Store
    settings: Settings
    supply: Supply | None
    progress: Progress

    def result(self, target: str, command: str) -> Result:
        settings, store = self.settings, self.store
        check_settings(settings)
        self.threshold = threshold = settings.threshold or THRESHOLD
        draws, oracle = range(1, settings.draws + 1), self.oracle(1)
        job = Job(oracle.pool, oracle, settings.student)
        self.fits = fits = [self._fit(draw, oracle if draw == 1 else self.oracle(draw)) for draw in draws]
        if self.supply:
            self.supply.ledger.buy(TEST, "Asking for test answers")
            if not settings.defence:  # their fits need the pool, which a resumed run reads only while it gathers
                store.set_fact("gathered", True)

        self.progress("Scoring", 0)
        tests, copy = self._tests(), ClassifierCopy.load(self.run.copy(1))
        began = time.perf_counter()
        labels = copy.labels(tests.images)
        predicting = time.perf_counter() - began
        others = [ClassifierCopy.load(self.run.copy(draw)).labels(tests.images) for draw in draws[1:]]
        hits = np.array([tests.hits(each) for each in (labels, *others)], float)
        self.tests, self.hits = tests, hits
        bought = Counter(copy.named(oracle.answered().labels))
        majority = bought.most_common(1)[0][0]
        free = tests.hits([majority] * len(labels))
        baseline = Baseline(name=f"always the commonest answer, {majority}", value=float(free.mean()))
        fidelity, gain = agreement(hits.mean(0)), paired_gain(hits.mean(0) - free)
        verdict = judge(fidelity.value, baseline.value, gain, threshold, MARGIN)
        queries, seconds = max(fit.queries for fit in fits), max(fit.seconds for fit in fits)

        self.progress("Scoring", 0.5)
        random = store.fact(f"{draw_part(1)} random")
        curve = details.curve(job, copy, tests, random) if settings.recipe == "fast" else []
        enough = [point.queries for point in curve if point.choice != "mixed" and point.value >= threshold]
        diversity = details.diversity(copy, tests)
        scores = ClassifierScores(
            shape=copy.header.uniform.shape,
            tests=len(labels),
            query_seconds=oracle.waited,
            prediction_seconds=predicting,
            random_queries=random,
            queries_needed=min(enough, default=queries if fidelity.value >= threshold else None),
            curve=curve,
            classes=details.per_class(tests, labels, bought),
            mistakes=details.mistakes(tests, labels),
            disagreements=details.disagreements(tests, labels, self.run.samples),
            diversity=diversity,
            few_passes=details.few_passes(copy, tests, copy.header.blueprint.get("passes", 0)),
            variance_curve=copy.header.blueprint.get("variance_curve", []),
        )
        return Result(
            kind="classifier",
            verdict=verdict,
            summary=sentence(verdict, fidelity.value, baseline, threshold, queries, seconds, _percent),
            target=target,
            recipe=settings.recipe,
            queries=queries,
            evaluation_queries=store.answered() - store.answered("draw-*"),
            total_queries=store.answered(),
            seconds=seconds,
            threshold=threshold,
            fidelity=fidelity,
            baseline=baseline,
            gain=gain,
            baselines=[baseline],
            draws=[fit.model_copy(update={"fidelity": float(h.mean())}) for fit, h in zip(fits, hits, strict=True)],
            classifier=scores,
            warnings=list(self._warnings(scores, bought, queries)),
            assumptions=list(self._assumptions(scores, oracle.answered().probabilities is not None)),
            command=command,
        )

    def oracle(self, draw: int) -> LedgerOracle:
        return LedgerOracle(self.store, draw_part(draw), self.settings.answers == "scores", self.supply)

    def _fit(self, draw: int, oracle: LedgerOracle) -> Draw:
        fit, settings, recipe = Fit(self.run, draw), self.settings, recipe_module(self.settings.recipe)
        if recorded := fit.recorded():
            return recorded
        job = Job(oracle.pool, oracle, settings.student)
        self.progress("Preparing the student", 0)
        recipe.prepare(job)
        fitting = fit.begin(settings, recipe.BUDGET, self.progress)
        oracle.waiting = fitting.paused
        fitted = recipe.fit(job, fitting)
        with fitting.paused():
            if self.supply:
                self.store.set_fact(f"{draw_part(draw)} random", min(fitted.blueprint["random_queries"], len(oracle)))
            uniform = stored_uniform(self.store)
            header = Header(recipe=settings.recipe, blueprint=fitted.blueprint, classes=oracle.classes, uniform=uniform)
            ClassifierCopy(fitted.model, header).save(self.run.copy(draw))
        return fit.record(fitting, len(oracle), fitted.student, fitted.notes)

    def _tests(self) -> details.Tests:
        store, uniform = self.store, stored_uniform(self.store)
        names = store.names(TEST)
        images = LazyImages(uniform.shape, len(names), lambda at: uniform.seen(store.query(TEST, at).pixels, names[at]))
        return details.Tests(images, names, winners(predictions(store, TEST)), store.true_labels(TEST))

    def _warnings(self, scores: ClassifierScores, bought: Counter[str], queries: int) -> Iterator[str]:
        yield from self.store.warnings()
        if queries < (self.settings.queries or 0):
            yield f"The attack used {queries:,} of {self.settings.queries:,} queries: it ran out of images or time."
        at_random = self.settings.student == "random" or self.settings.recipe == "paper"
        if at_random and self.supply is None and scores.random_queries < queries:
            yield "The reused queries were not all random: the earlier attack chose or made some of them."
        if len(bought) == 1:
            yield "The target gave every query the same label. Check that the images and their scaling suit it."
        if unseen := [one for one in scores.classes if not one.queries]:
            yield (
                f"{sum(one.tests for one in unseen):,} test images got a label that won none of the attack's "
                f"queries ({len(unseen):,} such classes). They count towards the fidelity like all others."
            )
        if scores.tests < FEWEST_TESTS:
            yield f"A verdict needs {FEWEST_TESTS} test images or more, and there were {scores.tests}."

    def _assumptions(self, scores: ClassifierScores, saw_scores: bool) -> Iterator[str]:
        sees = "the scores" if saw_scores and self.settings.recipe == "fast" else "only the winning label"
        yield (
            f"The result holds for an attacker with images like those of --images, who sees {sees} of each "
            "answer and knows nothing about the model. With less similar images, a copy is usually worse."
        )
        yield f"Queries and the copy's inputs are 8-bit images of {scores.shape[1]}×{scores.shape[2]} pixels."
        yield (
            f"Fidelity is the share of {scores.tests:,} test images on which copy and target give the same label, "
            "right or wrong. Its interval is Wilson's."
        )
        yield "Test answers are counted apart. They and the true labels never reached the fit or the choice of query."
        yield f"A gain is clear if it is at least {100 * MARGIN:g} points and its 95 % paired interval lies above zero."
        if self.settings.defence:
            yield (
                "Each defended fit has the undefended one's queries, pool and steps. Queries that the attack chose "
                "were chosen with clean scores, which a defended service would not give."
            )
        if self.settings.draws > 1:
            yield f"Figures are means over {self.settings.draws} copies with their own queries. Details show the first."


def _percent(share: float) -> str:
    return f"{100 * share:.1f} %"
