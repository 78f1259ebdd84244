"""A small network that learns what another network's answers lack."""

import torch

from copyrisk.attacks.budget import Budget, seed_all
from copyrisk.tasks.image.attack.cleaning import Cleaner
from copyrisk.tasks.image.attack.holdout import Holdout
from copyrisk.tasks.image.attack.local import LocalStudent
from copyrisk.tasks.image.attack.plan import plan_for, work_left
from copyrisk.tasks.image.attack.student import Trained
from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.recipe import Knowledge

PIXELS = 50_000  # of answers that the first network may be run on, for each unit of work
MOST_PIXELS = 2**23


@torch.no_grad()
def corrector_for(first: Trained, holdout: Holdout, budget: Budget, name: str) -> LocalStudent:
    """Its queries are the first network's answers. It gets as many as there is time for, and none that is held out."""
    sampler, data, pairs, marks = holdout.sampler, holdout.data, [], []
    room = budget.decide(f"{name}-pixels", float, lambda: min(work_left(budget, holdout.device) * PIXELS, MOST_PIXELS))
    for index in sampler.areas.nonzero()[:, 0].tolist():
        whole = sampler.whole(index)
        pairs.append((first.model.eval()(whole.x).nan_to_num().cpu(), whole.y.cpu()))
        marks.append(whole.weight[0, 0].cpu() == 0)
        if (room := room - whole.weight.numel()) <= 0:
            break
    own = TrainingSet(pairs, Geometry(data.geometry.outputs, data.geometry.outputs), data.colour, data.quantum)
    cleaner, plan = Cleaner(own, 0, Knowledge()), plan_for(own.geometry, 0, holdout.device)
    cleaner.state.marks = marks  # They keep it from the watermarks, and from the blocks on which it will be judged.
    seed_all(budget.seed)
    corrector = LocalStudent(Holdout(cleaner, plan.side, holdout.device, below=len(pairs)), plan, "unet")
    corrector.name = name
    return corrector


def corrected(first: Trained, corrector: LocalStudent) -> Trained:
    second = corrector.current
    blueprint = first.blueprint.model_copy(update={"corrector": second.blueprint})
    model = blueprint.chained(first.model, second.model)
    return Trained(model, blueprint, f"{first.account} A small network corrects its answers.")
