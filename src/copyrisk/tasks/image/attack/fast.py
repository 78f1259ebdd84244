"""The tuned recipe: start from the best free guess, fine-tune on windows, and keep what validates."""

from dataclasses import dataclass

import torch

from copyrisk.attacks.budget import Budget, Milestones
from copyrisk.attacks.pool import Pool
from copyrisk.devices import current_device, native_bf16
from copyrisk.tasks.image.attack import augment
from copyrisk.tasks.image.attack.cleaning import Cleaner
from copyrisk.tasks.image.attack.plan import Plan, plan
from copyrisk.tasks.image.attack.regularisation import CalmExamples, lacks_calm
from copyrisk.tasks.image.attack.start import begin, best_pretrained
from copyrisk.tasks.image.attack.step import Step, graphs_work
from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.attack.validation import Validator
from copyrisk.tasks.image.attack.windows import Sampler
from copyrisk.tasks.image.networks.blueprint import Blueprint
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.unet import UNet
from copyrisk.tasks.image.recipe import FittedImages, ImageRecipe

CHECKS = (0.03, 0.1, 0.25, 0.5, 0.75)  # fractions of the budget at which the copy is validated


@dataclass(frozen=True, kw_only=True)
class FastRecipe(ImageRecipe):
    seconds = 20
    seeks_detail = searches = True

    def prepare(self, pool: Pool) -> None:
        graphs_work(current_device())

    def fit(self, data: TrainingSet, budget: Budget) -> FittedImages:
        device = current_device()
        chosen = budget.plan(Plan, lambda: plan(data, budget, device))
        cleaner = Cleaner(data, chosen.cleaned_pixels, self.knowledge)
        data = cleaner.data
        sampler = Sampler(data, chosen.side, device)

        def started() -> tuple[Corrected, Blueprint, Filter, bool]:
            sampler.revise(cleaner.state.answers, cleaner.state.marks)
            check = sampler.validation()
            model, blueprint = self._student(data, chosen, best_pretrained(data, check))
            model.to(device).to(memory_format=torch.channels_last)
            return model, blueprint, *begin(model.eval(), data, sampler, check)

        # The start is chosen again if its guesses show a watermark or JPEG, since those may have misled the choice.
        model, blueprint, fallback, new_task = started()
        if cleaner.update(fallback if new_task else model, 0):
            model, blueprint, fallback, new_task = started()
        textured, own_network = not new_task and lacks_calm(data), isinstance(model.net, UNet)
        narrow = textured or (data.geometry.scale == 1 and data.geometry.inputs > 1)
        validator = Validator(model.train(), fallback, sampler.validation(), budget, not new_task, narrow)
        # Restoring treats all tones alike. Other tasks seldom do, and a wrong guess there costs several dB.
        offered = () if not own_network else augment.TURNS if new_task else augment.AUGMENTATIONS
        augmenter = augment.Augmenter(budget, validator, offered)
        validator.validate()
        budget.reserve = validator.pace * 6 + 0.05

        def use_cleaned(forget: bool) -> None:
            sampler.revise(cleaner.state.answers, cleaner.state.marks)
            validator.revise(sampler.validation(), forget)

        rounding = max(data.quantum, 2**-16) ** 2 / 12
        # Any other network may read values back from the device, which a graph cannot record.
        step = Step(model.net, 8 * rounding, native_bf16(device), graph=own_network and graphs_work(device))
        calm = CalmExamples(model.net, sampler.training(32, base=model.base)) if textured else None
        checks = Milestones(CHECKS)
        stateful = {"model": model, "average": validator.average, "muon": step.muon, "adam": step.adam}
        stateful |= {
            "best": validator.state,
            "augmentation": augmenter.state,
            "cleaned": cleaner.state,
            "checks": checks,
        }
        for taken, done in enumerate(budget.loop(stateful)):
            if budget.step and not taken:  # The fit has been resumed from a checkpoint.
                use_cleaned(forget=False)
            if checks.reached(done):
                if cleaner.update(Corrected(model.base, validator.average), done):
                    use_cleaned(forget=True)
                validator.validate()
            if validator.state.error < 1.15 * rounding:
                break  # Only the answers' rounding is left to explain.
            code = augment.random_code(chosen.batch, augmenter.active(done))
            batch = augment.apply_code(sampler.training(chosen.batch, base=model.base), code)
            rate = _rate_factor(data, validator.gain, new_task) * min((budget.step + 1) / 20, 1 - done)
            step(rate, batch, code, calm.window() if calm else ())
            validator.follow()

        validator.validate()
        best = validator.best(augment.views_of(augmenter.kept))
        return FittedImages(
            model=best,
            student=blueprint.student,
            notes=[_account(best, new_task, augmenter.kept)],
            blueprint=blueprint.model_copy(update={"edges": best.base.edges, "views": best.views}),
            marked=cleaner.marked,
            jpeg=cleaner.jpeg.quality if cleaner.jpeg else None,
        )

    def _student(self, data: TrainingSet, chosen: Plan, pretrained: Corrected) -> tuple[Corrected, Blueprint]:
        blueprint = Blueprint(student=self.student or "unet", geometry=data.geometry, edges="replicate", views=(0,))
        if blueprint.student == "unet":
            blueprint = blueprint.model_copy(update={"widths": chosen.widths, "depths": chosen.depths})
        model = blueprint.build(self.architecture() if self.architecture else None)
        assert isinstance(model, Corrected)
        if isinstance(model.net, UNet):
            assert isinstance(pretrained.net, UNet)
            model.net.inherit(pretrained.net)
        return model, blueprint


def _rate_factor(data: TrainingSet, gain: float, new_task: bool) -> float:
    """An upscaler that the fit soon leaves behind has far to go, and so has a network on a task that is new to it.

    A restorer never gets that push, since it would forget the scenes that the query does not show.
    """
    factor = min(max((gain / 1.7) ** 4, 0.7), 6) if data.geometry.scale > 1 else 1
    return max(factor, 4) if new_task else factor


def _account(best: Corrected, new_task: bool, kept: list[augment.Change]) -> str:
    if not best.views:
        return "The copy is a linear filter: on the validation blocks, no network improved on it."
    begun = "a linear filter" if new_task else "the pretrained network, which already suited the task"
    names = ", ".join(change.name.lower().replace("_", " ") for change in kept)
    used = f"Augmentations kept: {names}." if kept else "No augmentation was kept."
    return f"The fit began from {begun}. {used} The copy averages {len(best.views)} of the image's 8 views."
