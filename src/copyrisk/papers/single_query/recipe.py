"""Section 4 of "Stealing Image-to-Image Translation Models With a Single Query", with nothing added.

Against a known defence it masks the loss as in section 6, or takes it through the defence as appendix F proposes.
"""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from copyrisk.attacks.budget import Budget, Milestones, scale_rates
from copyrisk.devices import current_device
from copyrisk.tasks.image.attack.training_set import TrainingSet, as_unit
from copyrisk.tasks.image.networks.blueprint import Blueprint
from copyrisk.tasks.image.recipe import FittedImages, ImageRecipe, Knowledge

DROPS = (1200 / 2000, 1800 / 2000)  # where the learning rate falls tenfold
SNAPSHOTS = (0.01, 0.03, 0.1, 0.25, 0.5, 0.75)


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(ImageRecipe):
    steps = 2000
    prefers_same = True

    def fit(self, data: TrainingSet, budget: Budget) -> FittedImages:
        """One step is one epoch: L2 over all queries, whole. Another budget stretches the schedule."""
        student = self.student or ("dncnn" if data.geometry.scale == 1 else "edsr")
        blueprint, known = Blueprint(student=student, geometry=data.geometry), self.knowledge or Knowledge()
        device = current_device()
        model = blueprint.build(self.architecture() if self.architecture else None).to(device).train()
        pairs = [(x.to(device), y.to(device)) for x, y in data.stored]
        marks = [known.mask(*y.shape[2:]).to(device) if known.mask else None for _, y in pairs]
        adam, snapshots = torch.optim.Adam(model.parameters(), lr=1e-3, betas=(0.9, 0.999)), Milestones(SNAPSHOTS)
        for done in budget.loop({"model": model, "adam": adam, "snapshots": snapshots}):
            if snapshots.reached(done):
                budget.snapshot(model.state_dict())
            scale_rates([adam], 0.1 ** sum(done >= drop for drop in DROPS))
            adam.zero_grad()
            for (x, y), mark in zip(pairs, marks, strict=True):
                guess = model(as_unit(x).contiguous())
                wanted = known.clean(as_unit(y), guess.detach()) if known.clean else as_unit(y)
                wanted = wanted if mark is None else torch.where(mark, guess.detach(), wanted)
                (F.mse_loss(guess, wanted) / len(pairs)).backward()
            adam.step()
        return FittedImages(model=model, student=student, blueprint=blueprint)
