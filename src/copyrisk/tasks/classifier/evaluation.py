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
from copyrisk.public.models import PublicModels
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
from copyrisk.tasks.classifier.attack.free import imagenet_head, public_heads
from copyrisk.tasks.classifier.attack.job import Job
from copyrisk.tasks.classifier.copy import ClassifierCopy, Header
from copyrisk.tasks.classifier.dataset import stored_preprocessing
from copyrisk.tasks.classifier.inputs import LazyImages
from copyrisk.tasks.classifier.networks.committee import Committee, Constant
from copyrisk.tasks.classifier.networks.stack import Stack
from copyrisk.tasks.classifier.recipe import FittedClassifier
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Evaluation, Findings, Scored, Scores, Served

VALIDATED = 2000  # of the attack's answers at most, spread over all of them, pick the best attacker


def random_queries(part: str) -> facts.Fact[int]:
    """How many of a draw's queries were random."""
    return facts.Fact(f"{part} random", int)


@dataclass(frozen=True)
class LabelScores(Scores):
    labels: list[str] = field(default_factory=list)
    seconds: float = 0  # that the copy took to give them


class ClassifierEvaluation(Evaluation):
    def __init__(self, run: Run, store: Store, settings: Settings, recipe: Recipe, public: PublicModels) -> None:
        super().__init__(run, store, settings)
        self.recipe, self.public = recipe, public
        self.answers, self.preprocessing = ScoreFormat.of(store), stored_preprocessing(store)
        self.clean, names = self.answers.read(store.replies(TEST)), store.names(TEST)
        self.tests = details.Tests(self._images(TEST), names, list(map(winner, self.clean)), store.true_labels(TEST))
        self._features: dict[str, tuple[list[Tensor], float]] = {}  # of the tests, and the seconds that they took

    def score(self, copy: Copy) -> LabelScores:
        assert isinstance(copy, ClassifierCopy)
        began = time.perf_counter()
        if isinstance(copy.model, Stack):
            outputs, saved = self._through_known_features(copy, copy.model)
            labels = copy.named(outputs)
        else:
            labels, saved = copy.labels(self.tests.images), 0
        return LabelScores(self.tests.hits(labels).astype(float), None, labels, time.perf_counter() - began + saved)

    def baselines(self, oracle: Oracle) -> dict[str, Copy]:
        ((commonest, _),) = Counter(self._winners(oracle)).most_common(1)
        models: dict[str, tuple[Committee, list[str]]] = {
            f"always the commonest answer, {commonest}": (Constant(), [commonest])
        }
        answered = Job(oracle, oracle.pool).answered()
        for head in (imagenet_head(answered), *public_heads(answered, self.public)):
            if head and head.naming:
                models[head.backbone.own_title] = head.alone(), head.classes
        return {
            name: ClassifierCopy(model, Header(recipe=None, classes=classes, uniform=self.preprocessing))
            for name, (model, classes) in models.items()
        }

    def findings(self, copies: list[Scored], draws: list[Draw], baseline: Scored, oracle: Oracle) -> Findings:
        copy, scores, tests = copies[0].copy, copies[0].scores, self.tests
        assert isinstance(copy, ClassifierCopy) and isinstance(scores, LabelScores)
        bought, random = Counter(self._winners(oracle)), self.store.get(random_queries(oracle.part)) or 0
        found = ClassifierScores(
            shape=self.preprocessing.shape,
            tests=len(scores.labels),
            query_seconds=self.store.get(facts.waited(oracle.part)) or 0,
            prediction_seconds=scores.seconds,
            random_queries=random,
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

    @torch.no_grad()
    def _through_known_features(self, copy: ClassifierCopy, model: Stack) -> tuple[Tensor, float]:
        """The tests' classes, and the seconds saved. Backbones are most of the work, and all rungs share them."""
        features, saved = [], 0.0
        for backbone in model.backbones:
            # Two backbones are the same if they give one image the same features.
            key = str(backbone(next(copy.batches(self.tests.images.subset([0])))).tolist())
            if key in self._features:
                saved += self._features[key][1]
            else:
                began = time.perf_counter()
                self._features[key] = list(map(backbone, copy.batches(self.tests.images))), time.perf_counter() - began
            features.append(self._features[key][0])
        batches = zip(copy.batches(self.tests.images), *features, strict=True)
        return torch.cat([model(x, torch.cat(parts, 1)).argmax(1) for x, *parts in batches]), saved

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
