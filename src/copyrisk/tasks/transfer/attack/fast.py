"""The tuned recipe: ask, fit a head on frozen features in closed form, and train a network in the time left."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from itertools import islice
from typing import ClassVar

import torch
from safetensors.torch import load_file
from torch import Tensor

from copyrisk.attacks.budget import Budget
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.pool import Pool
from copyrisk.attacks.recipe import Fitted, Recipe, Validation
from copyrisk.devices import current_device
from copyrisk.errors import InputError
from copyrisk.networks import pretrained
from copyrisk.public.models import PublicModels
from copyrisk.tasks.transfer.answers import TransferFormat
from copyrisk.tasks.transfer.attack.examples import Examples
from copyrisk.tasks.transfer.attack.fit import Fit
from copyrisk.tasks.transfer.attack.plan import SURVEY_SIDE, Plan, plan_planes, plan_vectors, surveyed, work_of
from copyrisk.tasks.transfer.attack.planes import PlaneFit
from copyrisk.tasks.transfer.attack.queries import new_queries
from copyrisk.tasks.transfer.attack.vectors import VectorFit
from copyrisk.tasks.transfer.copy import Header
from copyrisk.tasks.transfer.dataset import TransferPool
from copyrisk.tasks.transfer.free import FULL_SIZE, TELLING, free_models
from copyrisk.tasks.transfer.inputs import Inputs
from copyrisk.tasks.transfer.kept import Features, Kept
from copyrisk.tasks.transfer.measure import Measure
from copyrisk.tasks.transfer.networks.backbones import BACKBONES, Backbone, Pretrained, Published
from copyrisk.tasks.transfer.networks.blueprint import Blueprint
from copyrisk.tasks.transfer.networks.ends import Student
from copyrisk.tasks.transfer.published import published, stored

MOST_PUBLIC = 4  # models in one copy. One file counts once for each feed that is plausible.
FEWEST_VALIDATED = 6  # answers, since a few images hold too few of a model's classes
SAME_MODEL = 0.5  # the likeness from which a free model is the start of the copy


@dataclass(frozen=True, kw_only=True)
class FittedStudent(Fitted):
    model: Student
    header: Header


@dataclass(frozen=True, kw_only=True)
class TransferRecipe(Recipe):
    """What it keeps lasts for the whole audit, so that rungs and attackers share it."""

    measure: Measure = None  # type: ignore[assignment]
    public: PublicModels = field(default_factory=PublicModels)
    features: Features = field(default_factory=lambda: Features(2**29, dtype=torch.float16))
    kept: Kept = field(default_factory=lambda: Kept(2**28))

    climbs = adaptive = True
    planes: ClassVar[bool]

    def share(self, queries: int) -> float:
        return queries

    def prepare(self, pool: Pool) -> None:
        for name in ("timm", "sklearn.metrics", "scipy.optimize"):
            import_module(name)
        for repository in (pretrained.RESNET, pretrained.DINO):
            pretrained.available(repository)

    def __call__(self, oracle: Oracle, pool: Pool, budget: Budget) -> FittedStudent:
        answers = oracle.answers
        assert isinstance(answers, TransferFormat)
        work = budget.plan(float, lambda: work_of(budget))
        if oracle.remaining:
            assert isinstance(pool, TransferPool)
            oracle.spend(new_queries(oracle, pool, self._survey(pool, answers.inputs, work, budget), budget.seed))
        answers.meet([one.reply for one in islice(oracle.exchanges(), TELLING)])
        fit, plan, warnings = self.begin(oracle, answers, work, budget)
        if not answers.columns:
            raise InputError("none of the attack's answers holds anything to learn from")
        fit.fit_head()
        if budget.previous:
            _take_over(fit, load_file(budget.previous))
        with budget.part("network") as part:
            part.reserve = 0.02 * len(fit.examples.held)
            fit.train(part)
        validation = self._validation(fit, fit.settle_trust())
        if plan.unavailable:
            warnings.append(pretrained.not_downloaded(plan.unavailable))
        if unused := len(oracle) - len(fit.examples):
            warnings.append(f"Time or memory was too short to learn from {unused:,} of the answers.")
        return FittedStudent(
            model=fit.student,
            header=Header(blueprint=fit.blueprint, inputs=fit.examples.inputs, columns=list(answers.columns)),
            student=" and ".join(self._parts(fit)),
            notes=[f"The network was weighed on {len(fit.examples.held)} answers that it had not learned from."],
            warnings=warnings,
            weakened=bool(plan.unavailable),
            validation=validation,
        )

    @abstractmethod
    def begin(
        self, oracle: Oracle, answers: TransferFormat, work: float, budget: Budget
    ) -> tuple[Fit, Plan, list[str]]:
        """The fit, with its plan and any warnings."""

    def frozen(self, plan: Plan, examples: Examples, budget: Budget) -> tuple[Blueprint, list[Backbone], list[str]]:
        """The planned backbones and the public models, with their blueprint and any warnings."""
        inputs, link = examples.inputs, self.measure.link
        shape, x = (inputs.channels, *inputs.size), examples.images(range(min(len(examples), TELLING)))
        with budget.paused():  # A baseline is free.
            offered = published(self.public, x, link, planes=self.planes)[:MOST_PUBLIC]
            public = [
                one for model in offered if (one := self.kept(model.key, partial(stored, model, x, budget.shared)))
            ]
        backbones = [self._backbone(name, shape, size) for name, size in plan.backbones.items()]
        blueprint = Blueprint(
            shape=shape,
            backbones=plan.backbones,
            public=[one.publication for one in public],
            link=link,
            columns=len(examples.answers.columns),
            size=plan.size,
        )
        left_out = "A public model could not be written as ONNX, so the copy does not build on it. An attacker's could."
        return blueprint, [*backbones, *public], [left_out] * (len(public) < len(offered))

    def _backbone(self, name: str, shape: tuple[int, int, int], size: tuple[int, int]) -> Backbone:
        def made() -> Backbone:
            backbone = BACKBONES[name](shape, size)
            return backbone.started() if isinstance(backbone, Pretrained) else backbone

        return self.kept((name, shape, size), made).to(current_device())

    @torch.no_grad()
    def _survey(self, pool: TransferPool, inputs: Inputs, work: float, budget: Budget) -> Tensor | None:
        """Cheap features of the images that the queries are chosen from."""
        count = surveyed(work, budget.top.queries)
        if self.student == "random" or count < budget.queries or not pretrained.available(pretrained.RESNET):
            return None
        small = Inputs(inputs.channels, (SURVEY_SIDE, SURVEY_SIDE), inputs.ranges, inputs.crop)

        def made() -> Tensor:
            backbone = self._backbone("resnet", (small.channels, *small.size), small.size)
            x = torch.stack([small.seen(pool.image(index)[1]) for index in range(count) if pool.has(index + 1)])
            return torch.cat([backbone(some.to(current_device()))[:, -1024:].cpu() for some in x.split(64)])

        return self.kept(("survey", count), made)

    def _validation(self, fit: Fit, held_out: list[tuple[Tensor, Tensor]]) -> Validation | None:
        """It has no scores of the rung below, so the climb never ends as flat: these kinds gain from every answer."""
        if len(held_out) < FEWEST_VALIDATED:
            return None
        truths, guesses = (
            [self.measure.decide(one, fit.examples.answers.columns) for one in side]
            for side in zip(*held_out, strict=True)
        )
        return Validation(self.measure.compare(truths, guesses).each.tolist(), familiar=fit.examples.familiar)

    def _parts(self, fit: Fit) -> Iterator[str]:
        titles = [one.title for one in fit.backbones if isinstance(one, Pretrained | Published)]
        yield f"a linear head on {', '.join(titles) or 'colours'}"
        if fit.blueprint.refines:
            yield "a small U-Net" if self.planes else "a fine-tuned ResNet-18"


@dataclass(frozen=True, kw_only=True)
class PlaneRecipe(TransferRecipe):
    first_rung, planes = 4, True

    def work(self, queries: int) -> int:
        """The four rungs to 256 queries then take about two minutes of two cores."""
        return round(60 * queries**0.4)

    def begin(
        self, oracle: Oracle, answers: TransferFormat, work: float, budget: Budget
    ) -> tuple[Fit, Plan, list[str]]:
        plan = plan_planes(answers.inputs, len(answers.columns), budget.top.queries, work)
        examples = Examples(oracle, answers.inputs, plan.size, plan.most, budget.below)
        blueprint, backbones, warnings = self.frozen(plan, examples, budget)
        return PlaneFit(examples, self.measure, blueprint, backbones, self.features), plan, warnings


@dataclass(frozen=True, kw_only=True)
class VectorRecipe(TransferRecipe):
    first_rung, planes = 16, False

    def work(self, queries: int) -> int:
        """The four rungs to 1,024 queries then take about two minutes of two cores."""
        return 10 + queries * 2 // 3

    def begin(
        self, oracle: Oracle, answers: TransferFormat, work: float, budget: Budget
    ) -> tuple[Fit, Plan, list[str]]:
        first = list(islice(oracle.exchanges(), TELLING))
        with budget.paused():
            found = self.kept(
                ("free", budget.shared), lambda: list(free_models(first, answers, self.public, self.measure.link))
            )
        free = max((one for one in found if one.likeness > SAME_MODEL), key=lambda one: one.likeness, default=None)
        own = {name: FULL_SIZE for name, kind in BACKBONES.items() if free and type(free.backbone) is kind}
        inputs = free.inputs if free else answers.inputs
        plan = plan_vectors(inputs, budget.top.queries, work, own)
        examples = Examples(oracle, inputs, None, len(oracle), budget.below)
        blueprint, backbones, warnings = self.frozen(plan, examples, budget)
        for place, backbone in enumerate(backbones):
            if free and backbone.key == free.backbone.key:
                blueprint.prior = free.prior.model_copy(update={"backbone": place})
        return VectorFit(examples, self.measure, blueprint, backbones, self.features, plan.most), plan, warnings


def _take_over(fit: Fit, weights: dict[str, Tensor]) -> None:
    """The trained network goes on from the rung below, but for layers whose size new classes have changed."""
    own = fit.student.refiner.state_dict()
    earlier = {name: weights.get(f"refiner.{name}") for name in own}
    fitting = {name: one for name, one in earlier.items() if one is not None and one.shape == own[name].shape}
    fit.student.refiner.load_state_dict(fitting, strict=False)
