"""Scoring copies of a classifier, and describing how they did."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted, Recipe
from copyrisk.runs import facts
from copyrisk.runs.classifier import ClassifierScores
from copyrisk.runs.folder import Run
from copyrisk.runs.parts import TEST
from copyrisk.runs.result import Draw
from copyrisk.runs.store import Store
from copyrisk.settings import Settings
from copyrisk.targets.base import Prediction, Reply
from copyrisk.tasks.classifier import details
from copyrisk.tasks.classifier.agreement import AGREEMENT
from copyrisk.tasks.classifier.answers import ScoreFormat, predictions, winner
from copyrisk.tasks.classifier.attack.job import Job
from copyrisk.tasks.classifier.copy import ClassifierCopy, Header
from copyrisk.tasks.classifier.dataset import stored_preprocessing
from copyrisk.tasks.classifier.inputs import LazyImages
from copyrisk.tasks.classifier.networks.committee import Constant
from copyrisk.tasks.classifier.recipe import ClassifierRecipe, FittedClassifier
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Evaluation, Findings, Scored, Scores, Served

VALIDATED = 2000  # of the attack's answers at most, spread over all of them, pick the best attacker


def random_queries(part: str) -> facts.Fact[int]:
    """How many of a draw's first queries were random."""
    return facts.Fact(f"{part} random", int)


@dataclass(frozen=True)
class LabelScores(Scores):
    labels: list[str] = field(default_factory=list)
    seconds: float = 0  # that the copy took to give them


class ClassifierEvaluation(Evaluation):
    def __init__(self, run: Run, store: Store, settings: Settings, recipe: Recipe, threshold: float) -> None:
        super().__init__(run, store, settings)
        self.recipe, self.threshold = recipe, threshold
        self.answers, self.preprocessing = ScoreFormat.of(store), stored_preprocessing(store)
        self.clean, names = self.answers.read(store.replies(TEST)), store.names(TEST)
        self.tests = details.Tests(self._images(TEST), names, list(map(winner, self.clean)), store.true_labels(TEST))
        self._features: dict[str, list[Tensor]] = {}

    def score(self, copy: Copy) -> Scores:
        """The frozen backbones are most of the work, and all fits against defences have the same ones."""
        assert isinstance(copy, ClassifierCopy)
        if (features_of := getattr(copy.model, "features", None)) is None:
            return self.score_in_detail(copy)
        with torch.no_grad():
            # Two copies have the same backbones if those give one image the same features.
            key = str(features_of(next(copy.batches(self.tests.images.subset([0])))).tolist())
            if key not in self._features:
                self._features[key] = list(map(features_of, copy.batches(self.tests.images)))
            batches = zip(copy.batches(self.tests.images), self._features[key], strict=True)
            labels = copy.named(torch.cat([copy.model(x, features).argmax(1) for x, features in batches]))
        return Scores(self.tests.hits(labels).astype(float))

    def score_in_detail(self, copy: Copy) -> LabelScores:
        assert isinstance(copy, ClassifierCopy)
        began = time.perf_counter()
        labels = copy.labels(self.tests.images)
        return LabelScores(self.tests.hits(labels).astype(float), None, labels, time.perf_counter() - began)

    def baselines(self, oracle: Oracle) -> dict[str, Copy]:
        ((commonest, _),) = Counter(self._winners(oracle)).most_common(1)
        copy = ClassifierCopy(Constant(), Header(recipe=None, classes=[commonest], uniform=self.preprocessing))
        return {f"always the commonest answer, {commonest}": copy}

    def findings(self, copies: list[Scored], draws: list[Draw], baseline: Scored, oracle: Oracle) -> Findings:
        copy, scores, tests = copies[0].copy, copies[0].scores, self.tests
        assert isinstance(copy, ClassifierCopy) and isinstance(scores, LabelScores)
        bought, random = Counter(self._winners(oracle)), self.store.get(random_queries(oracle.part)) or 0
        curve = []
        if isinstance(self.recipe, ClassifierRecipe):
            curve = details.curve(self.recipe, Job(oracle, oracle.pool), tests, random)
        enough = [point.queries for point in curve if point.choice != "mixed" and point.value >= self.threshold]
        if np.mean([one.scores.mean for one in copies]) >= self.threshold:
            enough.append(max(draw.queries for draw in draws))
        found = ClassifierScores(
            shape=self.preprocessing.shape,
            tests=len(scores.labels),
            query_seconds=self.store.get(facts.waited(oracle.part)) or 0,
            prediction_seconds=scores.seconds,
            random_queries=random,
            queries_needed=min(enough, default=None),
            curve=curve,
            classes=details.per_class(tests, scores.labels, bought),
            mistakes=details.mistakes(tests, scores.labels),
            disagreements=details.disagreements(tests, scores.labels, self.run.samples),
            diversity=details.diversity(copy, tests),
            few_passes=details.few_passes(copy, tests, copy.model.passes),
            variance_curve=list(copy.model.variance_curve),
        )
        return Findings(found, "classifier", list(self._warnings(found, bought)), list(self._assumptions(found)))

    def validate(self, copy: Copy, fitted: Fitted | None, clean: Oracle, rows: Sequence[int]) -> float:
        """Any copy can learn its own queries' labels, so its guesses at held-out answers count, if it has any."""
        assert isinstance(copy, ClassifierCopy)
        winners = np.array(self._winners(clean))
        if isinstance(fitted, FittedClassifier) and fitted.held_out:
            own, guesses = fitted.held_out
            return float(np.mean(winners[np.array(rows)[own.numpy()]] == copy.named(guesses)))
        spread = range(0, len(winners), -(-len(winners) // VALIDATED))
        return float(np.mean(winners[spread] == copy.labels(self._images(clean.part).subset(spread))))

    def served(self, replies: Iterable[Reply], picture: Path) -> Served:
        served = predictions(replies)
        labels = list(map(winner, served))
        wrong = details.mistakes(self.tests, labels)
        distortion = np.mean([_distance(*pair) for pair in zip(served, self.clean, strict=True)]) / 2
        accuracy = 1 - wrong.copied / wrong.labelled if wrong else None
        return Served(float(self.tests.hits(labels).mean()), accuracy, float(distortion))

    def _images(self, part: str) -> LazyImages:
        positions = self.store.positions(part)

        def read(row: int) -> np.ndarray:
            query = self.store.query(part, positions[row])
            return self.preprocessing.seen(query.pixels, query.name)

        return LazyImages(self.preprocessing.shape, len(positions), read)

    def _winners(self, oracle: Oracle) -> list[str]:
        return list(map(winner, self.answers.read(oracle.replies())))

    def _warnings(self, scores: ClassifierScores, bought: Counter[str]) -> Iterator[str]:
        at_random = self.recipe.student == "random" or not self.recipe.adaptive
        if at_random and self.run.manifest().identity.reuse and scores.random_queries < bought.total():
            yield "The reused queries were not all random: the earlier attack chose or made some of them."
        if len(bought) == 1:
            yield "The target gave every query the same label. Check that the images and their scaling suit it."
        if unseen := [one for one in scores.classes if not one.queries]:
            yield (
                f"{sum(one.tests for one in unseen):,} test images got a label that won none of the attack's "
                f"queries ({len(unseen):,} such classes). They count towards the fidelity like all others."
            )
        if scores.tests < AGREEMENT.fewest:
            yield f"A verdict needs {AGREEMENT.fewest} test images or more, and there were {scores.tests}."

    def _assumptions(self, scores: ClassifierScores) -> Iterator[str]:
        allowed = self.settings.answers == "scores" and getattr(self.recipe, "sees_scores", True)
        sees = "the scores" if allowed and self.clean[0].scores is not None else "only the winning label"
        yield self.attackers_images()
        yield f"The attacker sees {sees} of each answer, and knows nothing about the model."
        yield f"Queries and the copy's inputs are 8-bit images of {scores.shape[1]}×{scores.shape[2]} pixels."
        yield (
            f"Fidelity is the share of {scores.tests:,} test images on which copy and target give the same label, "
            "right or wrong. Its interval is Wilson's. True labels never reached the fit."
        )
        if self.settings.defence:
            yield (
                "Each defended fit has the undefended one's queries, pool and steps. Queries that the attack chose "
                "were chosen with clean scores, which a defended service would not give."
            )


def _distance(one: Prediction, other: Prediction) -> float:
    """The L1 distance between two answers' scores, matched by class."""
    ours, theirs = one.by_class(), other.by_class()
    return sum(abs(ours.get(name, 0) - theirs.get(name, 0)) for name in ours | theirs)
