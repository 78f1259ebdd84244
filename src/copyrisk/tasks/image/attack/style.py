"""Training the student that normalises over the whole picture: on one answer a step."""

import copy

import torch

from copyrisk.attacks.budget import Budget, scale_rates
from copyrisk.attacks.muon import muon_and_adam
from copyrisk.devices import native_bf16
from copyrisk.tasks.image.attack.holdout import RELEASE, Holdout
from copyrisk.tasks.image.attack.student import Student, Trained
from copyrisk.tasks.image.networks.blueprint import Blueprint
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.style import Style

LR, ADAM_LR, DECAY = 0.06, 0.003, 0.2
SIDE = 256  # of a larger query, so much stands for the whole
UNIT_SIDE = 112  # at which a step costs as much as one on windows


class StyleStudent(Student):
    """`base` is the filter that it corrects."""

    name, title = "style", "a normalising network on the whole picture"
    trial_share, allowance = 0.15, 0.3

    def __init__(self, holdout: Holdout, base: Filter, previous: Trained | None = None) -> None:
        self.holdout, self.sampler = holdout, holdout.sampler.resized(SIDE)
        self.blueprint = Blueprint(student="style", geometry=holdout.data.geometry, edges=base.edges)
        self._begun = bool(previous and isinstance(previous.model, Style))
        if previous and isinstance(previous.model, Style):
            self.model, self.blueprint = copy.deepcopy(previous.model), previous.blueprint
        else:
            self.model = Style(self.blueprint.geometry)
            self.model.base = copy.deepcopy(base)
        self.model.to(holdout.device).to(memory_format=torch.channels_last)

    @property
    def current(self) -> Trained | None:
        account = "The copy is a network that normalises its features over the whole picture."
        return Trained(self.model, self.blueprint, account) if self._begun else None

    def train(self, budget: Budget, share: float, final: bool) -> None:
        holdout, model, device, self._begun = self.holdout, self.model, self.holdout.device, True
        optimisers = muon_and_adam(model, LR, ADAM_LR, DECAY)
        stateful = {"model": model, "muon": optimisers[0], "adam": optimisers[1], **holdout.stateful}
        with budget.part(self.part(final), share, max(self.sampler.side / UNIT_SIDE, 0.7) ** 2) as part:
            for done in part.loop(stateful, holdout.follow_state):
                # It has no moving average, so it shows what it can do only when its learning rate is low.
                if final and done >= (1 + RELEASE) / 2:
                    holdout.release(model)
                batch = self.sampler.training(1, base=model.base)
                with torch.autocast(device.type, torch.bfloat16, native_bf16(device)):
                    guess = model.train().correction(batch.x)
                model.zero_grad()
                batch.loss(guess, 8 * holdout.rounding).backward()
                scale_rates(optimisers, min((part.step + 1) / 20, 1 - done))
                for optimiser in optimisers:
                    optimiser.step()
        model.eval()
