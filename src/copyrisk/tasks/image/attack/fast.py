"""The tuned recipe: start from the best free guess, fine-tune on windows, keep what validates."""

from typing import Any

import torch

from copyrisk.attacks.budget import Budget, Fitting, passes
from copyrisk.devices import current_device
from copyrisk.tasks.image.attack import augment
from copyrisk.tasks.image.attack.cleaning import Mender
from copyrisk.tasks.image.attack.job import Fitted, Job
from copyrisk.tasks.image.attack.plan import Plan, plan
from copyrisk.tasks.image.attack.regularisation import Rehearsal, lacks_calm
from copyrisk.tasks.image.attack.start import begin, best_pretrained
from copyrisk.tasks.image.attack.step import Step
from copyrisk.tasks.image.attack.validation import Keeper
from copyrisk.tasks.image.attack.windows import Sampler
from copyrisk.tasks.image.copy import Blueprint
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.unet import UNet

BUDGET = Budget(seconds=20)
CHECKS = (0.03, 0.1, 0.25, 0.5, 0.75)  # fractions of the budget at which the copy is validated


def fit(job: Job, fitting: Fitting) -> Fitted:
    device = current_device()
    chosen = plan(job, fitting.budget, device)
    mender = Mender(job, chosen.look)
    job, mending = mender.job, mender.first()
    sampler = Sampler(job, chosen.side, device)

    def started() -> tuple[Corrected, Blueprint, Filter, bool]:
        sampler.revise(**mending)
        check = sampler.validation()
        model, blueprint = _student(job, chosen, best_pretrained(job, check))
        model.to(device).to(memory_format=torch.channels_last)
        return model, blueprint, *begin(model.eval(), job, sampler, check)

    model, blueprint, fallback, fresh = started()
    if mender.due(mending, 0, 0) and (found := mender.look(mending, fallback if fresh else model)) is not mending:
        mending = found
        model, blueprint, fallback, fresh = started()
    textured = not fresh and lacks_calm(job)
    narrow = textured or (job.geometry.scale == 1 and job.geometry.inputs > 1)
    keeper = Keeper(model.train(), fallback, sampler.validation(), fitting, cautious=not fresh, narrow=narrow)
    # Restoring treats all tones alike. Other tasks seldom do, and a wrong guess there costs several dB.
    offered = () if blueprint.student != "unet" else augment.TURNS if fresh else augment.AUGMENTATIONS
    augmenter = augment.Augmenter(fitting, keeper, offered)
    keeper.validate()
    fitting.reserve = keeper.pace * 6 + 0.05

    def revised(state: dict[str, Any], anew: bool) -> dict[str, Any]:
        sampler.revise(**state)
        keeper.revise(sampler.validation(), anew)
        sampler.subtract(model.base)
        return state

    rounding = max(job.quantum, 2**-16) ** 2 / 12
    step = Step(model.net, floor=8 * rounding, bf16=chosen.bf16)
    stateful = {"net": model.net, "average": keeper.average, "muon": step.muon, "adam": step.adam}
    sampler.subtract(model.base)
    rehearsal = Rehearsal(model.net, sampler.training(32)) if textured else None
    for done in fitting.steps(stateful):
        memo = fitting.memo
        if memo.setdefault("mending", mending) is not mending:  # the fit was resumed
            mending = revised(memo["mending"], anew=False)
        if passes(CHECKS, done, memo):
            if mender.due(mending, memo.get("checked", 0), done):
                found = mender.look(mending, Corrected(model.base, keeper.average))
                memo["mending"] = mending = mending if found is mending else revised(found, anew=True)
            memo["checked"] = done
            keeper.validate()
        if memo["error"] < 1.15 * rounding:
            break  # only the answers' rounding is left to explain
        code = augment.random_code(chosen.batch, augmenter.active(done))
        batch = augment.apply_code(sampler.training(chosen.batch), code)
        rate = _boldness(job, keeper.gain, fresh) * min((fitting.step + 1) / 20, 1 - done)
        step(rate, batch, code, rehearsal.window() if rehearsal else ())
        keeper.follow()

    keeper.validate()
    best = keeper.best(augment.views_of(augmenter.kept))
    notes = [_story(best, fresh, augmenter.kept)]
    blueprint = blueprint.model_copy(update={"edges": best.base.edges, "views": best.views})
    return Fitted(best, blueprint, notes, *mender.findings(mending))


def _boldness(job: Job, gain: float, fresh: bool) -> float:
    """The factor on the learning rates.

    An upscaler that the fit soon leaves behind has far to go. A restorer never gets that push: it would forget the
    scenes that the query does not show.
    """
    bold = min(max((gain / 1.7) ** 4, 0.7), 6) if job.geometry.scale > 1 else 1
    return max(bold, 4) if fresh else bold


def _student(job: Job, chosen: Plan, pretrained: Corrected) -> tuple[Corrected, Blueprint]:
    blueprint = Blueprint(student=job.student or "unet", geometry=job.geometry, edges="replicate", views=(0,))
    if blueprint.student == "unet":
        blueprint = blueprint.model_copy(update={"widths": chosen.widths, "depths": chosen.depths})
    model = blueprint.build(job.own)
    assert isinstance(model, Corrected)
    if isinstance(model.net, UNet):
        assert isinstance(pretrained.net, UNet)
        model.net.inherit(pretrained.net)
    return model, blueprint


def _story(best: Corrected, fresh: bool, active: list[str]) -> str:
    if not best.views:
        return "The copy is a linear filter: on the validation blocks, no network improved on it."
    begun = "a linear filter" if fresh else "the pretrained network, which already suited the task"
    used = f"Augmentations kept: {', '.join(active)}." if active else "No augmentation was kept."
    return f"The fit began from {begun}. {used} The copy averages {len(best.views)} of the image's 8 views."
