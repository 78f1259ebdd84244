"""The student that learns from small windows: a linear filter plus a network, which is pretrained where that helps."""

import copy

import torch
from torch import nn

from copyrisk.attacks.budget import Budget, Milestones
from copyrisk.devices import native_bf16
from copyrisk.tasks.image.attack import augment
from copyrisk.tasks.image.attack.holdout import RELEASE, Holdout
from copyrisk.tasks.image.attack.plan import Plan
from copyrisk.tasks.image.attack.regularisation import CalmExamples, lacks_calm
from copyrisk.tasks.image.attack.start import begin, best_pretrained
from copyrisk.tasks.image.attack.step import Step, graphs_work
from copyrisk.tasks.image.attack.student import Student, Trained
from copyrisk.tasks.image.attack.validation import Validator
from copyrisk.tasks.image.attack.windows import Windows
from copyrisk.tasks.image.networks.blueprint import Blueprint
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.pretrained import start_for
from copyrisk.tasks.image.networks.unet import UNet

CHECKS = (0.03, 0.1, 0.25, 0.5, RELEASE)  # fractions of the budget at which the copy is validated
FEWEST_IMAGES = 3  # that must be held out for a fit to do without a safeguard, such as augmentation
BOLDEST = 5.0  # times the learning rate that only refines a pretrained network


class LocalStudent(Student):
    """`own` is the architecture of a student that is not built in. It goes on from `previous` if that is ahead."""

    name, title, cost = "local", "a network on small windows", 1.0
    cautious = False  # whether it is drawn back toward its start even if that knew nothing of the task

    def __init__(
        self, holdout: Holdout, plan: Plan, student: str, own: nn.Module | None = None, previous: Trained | None = None
    ) -> None:
        self.holdout, self.plan, self.sampler, self.batch = holdout, plan, holdout.sampler, plan.batch
        self.blueprint = Blueprint(student=student, geometry=holdout.data.geometry, edges="replicate", views=(0,))
        if student == "unet":
            self.blueprint = self.blueprint.model_copy(update=_size(holdout, plan, previous))
        self._own, self.kept = own, list[augment.Change]()
        self._plain = False  # whether held-out images have shown that augmentation does not pay
        # Only new scenes can overrule the rung below, since a few blocks may show nothing to restore.
        self._suited = bool(previous and previous.blueprint.suited and not holdout.held)
        self.model, self.fallback, self.new_task = self._started()
        # The start is chosen again if its guesses show a watermark or JPEG, since those may have misled the choice.
        if holdout.clean(self.fallback if self.new_task else self.model, 0):
            self.model, self.fallback, self.new_task = self._started()
        self.untrained = copy.deepcopy(self.model)
        ahead = previous and isinstance(previous.model, Corrected) and previous.model.views
        # Without new scenes, a restorer would be drawn further from its pretrained start at each rung, and unchecked.
        checked = holdout.held or self.new_task or holdout.data.geometry.scale > 1
        if previous and ahead and checked and previous.blueprint.student == student:
            self._take_up(previous)

    @property
    def current(self) -> Trained:
        found = {"edges": self.model.base.edges, "views": self.model.views, "plain": self._plain}
        found["suited"] = not self.new_task
        return Trained(self.model, self.blueprint.model_copy(update=found), self._account())

    def train(self, budget: Budget, share: float, final: bool) -> None:
        with budget.part(self.part(final), share, self.cost) as part:
            self.model = self._trained(part, final)

    def _trained(self, budget: Budget, final: bool) -> Corrected:
        holdout, sampler, device, model = self.holdout, self.sampler, self.holdout.device, _fully_trusted(self.model)
        validator = Validator(model.train(), self.fallback, self._check(), budget, self.cautious or not self.new_task)
        offered, several = () if self._plain else self._augmentations(), len(holdout.held) >= FEWEST_IMAGES
        augmenter = augment.Augmenter(budget, validator, offered, several)
        validator.validate()
        budget.reserve = validator.pace * (6 + 2 * bool(validator.start)) + 0.05
        with torch.no_grad():
            untrained = validator.check.error(self.untrained(validator.check.x))

        own_network = isinstance(model.net, UNet)
        # Any other network may read values back from the device, which a graph cannot record.
        graph, bf16 = own_network and graphs_work(device), native_bf16(device) and not self.blueprint.public
        step = Step(model.net, 8 * holdout.rounding, bf16, graph)
        textured = own_network and not self.new_task and lacks_calm(holdout.data)
        calm = CalmExamples(model.net, sampler.training(32, base=model.base)) if textured else None
        checks = Milestones(CHECKS)
        stateful = {"model": model, "average": validator.average, "muon": step.muon, "adam": step.adam}
        stateful |= {"best": validator.state, "augmentation": augmenter.state, "checks": checks, **holdout.stateful}

        def restored() -> None:
            holdout.follow_state()
            validator.revise(self._check(), forget=False)

        for done in budget.loop(stateful, restored):
            if checks.reached(done):
                if holdout.clean(Corrected(model.base, validator.average), done):
                    validator.revise(self._check(), forget=True)
                validator.validate()
                if final:
                    budget.snapshot(validator.state.weights)
                if final and done >= RELEASE and holdout.sees_new_images:
                    validator.settle_share()
                    holdout.release(validator.best(augment.views_of(augmenter.kept)))
            if validator.state.error < 1.15 * holdout.rounding:
                break  # Only the answers' rounding is left to explain.
            code = augment.random_code(self.batch, augmenter.active(done))
            batch = augment.apply_code(sampler.training(self.batch, base=model.base), code)
            rate = self._boldness(untrained / validator.state.error) * min((budget.step + 1) / 20, 1 - done)
            step(rate, batch, code, calm.window() if calm else ())
            validator.follow()

        validator.validate()
        if holdout.sees_new_images:
            validator.settle_share()
        self.kept = augmenter.kept
        self._plain |= several and augmenter.state.settled and not self.kept
        return validator.best(augment.views_of(self.kept) if final or self.blueprint.public else [0])

    def _check(self) -> Windows:
        return self.sampler.validation()

    def _boldness(self, gain: float) -> float:
        """`gain` is how many times smaller the validation error is than the start's.

        Until a fit has halved that, the start knows more than the answers have taught, and is only refined. A
        restorer is refined whatever its own scenes show, or it would forget the damage that they lack.
        """
        if self.new_task:
            return BOLDEST
        believed = self.blueprint.geometry.scale > 1 or len(self.holdout.held) >= FEWEST_IMAGES
        return min(max(gain / 2, 1) ** 2, BOLDEST) if believed else 1

    def _augmentations(self) -> tuple[augment.Change, ...]:
        """Restoring treats all tones alike. Other tasks seldom do, and a wrong guess there costs several dB."""
        if not isinstance(self.model.net, UNet):
            return ()
        return augment.TURNS if self.new_task else augment.AUGMENTATIONS

    def _started(self) -> tuple[Corrected, Filter, bool]:
        data, check = self.holdout.data, self._check()
        model = self.blueprint.build(self._own)
        assert isinstance(model, Corrected)
        if isinstance(model.net, UNet):
            pretrained = best_pretrained(data, check).net
            assert isinstance(pretrained, UNet)
            model.net.inherit(pretrained)
        model.to(self.holdout.device).to(memory_format=torch.channels_last)
        return model, *begin(model.eval(), data, self.sampler, check, self._suited)

    def _take_up(self, previous: Trained) -> None:
        model, earlier = copy.deepcopy(self.model), previous.model
        assert isinstance(earlier, Corrected)
        if isinstance(model.net, UNet) and isinstance(earlier.net, UNet):
            model.net.inherit(earlier.net)
        else:
            model.net = copy.deepcopy(earlier.net)
        model.base, model.trust = copy.deepcopy(earlier.base), earlier.trust.clone()
        model.to(memory_format=torch.channels_last)
        # Where the start is only a filter, a network that is not far behind it has still learned something.
        if self.holdout.score(model) > self.holdout.score(self.model) - (3 if self.new_task else 0):
            self.model, self._plain = model, previous.blueprint.plain

    def _account(self) -> str:
        if not self.model.views:
            return "The copy is a linear filter: in validation, no network improved on it."
        begun = "a linear filter" if self.new_task else "the pretrained network, which already suited the task"
        return f"The fit began from {begun}. {self._augmented()}"

    def _augmented(self) -> str:
        names = ", ".join(change.name.lower().replace("_", " ") for change in self.kept)
        used = f"Augmentations kept: {names}." if self.kept else "No augmentation was kept."
        return f"{used} The copy averages {len(self.model.views)} of the image's 8 views."


def _size(holdout: Holdout, plan: Plan, previous: Trained | None) -> dict[str, tuple[int, ...]]:
    """The U-Net begins as small as the pretrained one, and grows to what the budget affords if size is its limit.

    It is not, if what the previous copy has learned from its own answers fails to carry over to new ones.
    """
    start = start_for(holdout.data.geometry)
    was = previous.blueprint if previous and previous.blueprint.student == "unet" else start
    size = {"widths": was.widths, "depths": was.depths}
    grown = {name: tuple(map(max, own, getattr(plan, name))) for name, own in size.items()}
    if grown == size or (holdout.previous is None and plan.single_fit):
        return grown
    return grown if holdout.carries_over(start.model(holdout.data.geometry).to(holdout.device)) else size


def _fully_trusted(model: Corrected) -> Corrected:
    """A copy of it to train, with the trust folded into the last layer where that is known."""
    trained = Corrected(copy.deepcopy(model.base), copy.deepcopy(model.net).requires_grad_())
    if isinstance(trained.net, UNet) and model.trust:
        for tensor in trained.net.head.parameters():
            tensor.data *= model.trust
    return trained.to(model.trust.device)
