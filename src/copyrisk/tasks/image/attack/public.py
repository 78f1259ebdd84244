"""Students that build on a public model: one fine-tunes it, and the other corrects its answers."""

import torch
from torch import nn

from copyrisk.attacks.budget import Budget
from copyrisk.public.model import PublicModel
from copyrisk.tasks.image.attack import augment
from copyrisk.tasks.image.attack.correction import corrected, corrector_for
from copyrisk.tasks.image.attack.holdout import Holdout
from copyrisk.tasks.image.attack.local import FEWEST_IMAGES, LocalStudent
from copyrisk.tasks.image.attack.plan import Plan
from copyrisk.tasks.image.attack.student import Student, Trained
from copyrisk.tasks.image.attack.windows import Windows
from copyrisk.tasks.image.baselines import in_views
from copyrisk.tasks.image.networks.blueprint import PUBLIC, Blueprint
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.views import SPREAD
from copyrisk.tasks.image.quality import PSNR

SIDE, BATCH, CHECKED = 32, 2, 24  # A published network sees further, and costs more.
RATE = 0.2  # beside that of the built-in network


def best_public(models: list[PublicModel], local: LocalStudent, budget: Budget) -> tuple[PublicModel | None, list[str]]:
    """The one to build on, if any is about as close as the untrained student. One that is unusable gets a warning."""
    holdout, warnings = local.holdout, list[str]()
    scores = {model: _promise(model.to(holdout.device), holdout) for model in models}
    least = holdout.score(local.untrained) - PSNR.margin if models else 0
    for model in sorted((one for one in models if scores[one] > least), key=lambda one: -scores[one]):
        with budget.paused():
            if model.exportable:
                return model, warnings
        warnings.append(f"The copy could not build on {model.name}, which cannot be written as ONNX with free sizes.")
    return None, warnings


@torch.no_grad()
def _promise(model: PublicModel, holdout: Holdout) -> float:
    """Its score, with the levels of the first answer if those help. A fit would soon make up for other levels."""
    first = holdout.sampler.whole(0)
    (spread, mean), (wanted_spread, wanted_mean) = (torch.std_mean(y, (0, 2, 3)) for y in (model(first.x), first.y))
    levels = nn.Conv2d(len(mean), len(mean), 1, groups=len(mean), device=holdout.device)
    gain = wanted_spread / (spread + 1e-6)
    levels.load_state_dict({"weight": gain[:, None, None, None], "bias": wanted_mean - gain * mean})
    return max(holdout.score(model), holdout.score(nn.Sequential(model, levels)))


def untouched(public: PublicModel, holdout: Holdout) -> Trained:
    """The public model as the baseline has it: alone, or averaged over four views unless that clearly hurts."""
    alone = Blueprint(student=PUBLIC, geometry=holdout.data.geometry, public=public.name)
    averaged = alone.model_copy(update={"edges": "replicate", "views": SPREAD})
    account, model = f"The copy is the public model {public.name}.", in_views(public, alone.geometry).to(holdout.device)
    if holdout.score(model) > holdout.score(public) - PSNR.margin:
        return Trained(model, averaged, f"{account} It averages four of the image's 8 views.")
    return Trained(public, alone, account)


class TunedPublic(LocalStudent):
    name, title, cost = "tuned", "the public model, fine-tuned", 3.0

    def __init__(self, holdout: Holdout, plan: Plan, public: PublicModel, previous: Trained | None) -> None:
        same = previous and previous.blueprint.public == public.name
        super().__init__(holdout, plan, PUBLIC, public, previous if same else None)
        self.blueprint = self.blueprint.model_copy(update={"public": public.name})
        if len(holdout.held) < FEWEST_IMAGES:  # A large network gains on its own scenes long before it does on others.
            self.allowance = -2 * PSNR.margin
        self.sampler, self.batch = holdout.sampler.resized(SIDE * plan.batch // 4), BATCH

    def _started(self) -> tuple[Corrected, Filter, bool]:
        model = self.blueprint.build(self._own)
        assert isinstance(model, Corrected)
        model.base = Filter.bicubic(self.blueprint.geometry)
        return model.to(self.holdout.device).to(memory_format=torch.channels_last), model.base, False

    def _check(self) -> Windows:
        return self.sampler.validation()[:CHECKED]

    def _boldness(self, gain: float) -> float:
        return RATE * super()._boldness(gain)

    def _augmentations(self) -> tuple[augment.Change, ...]:
        return augment.TURNS

    def _account(self) -> str:
        return f"The copy is the public model {self.blueprint.public}, fine-tuned. {self._augmented()}"


class CorrectedPublic(Student):
    name, title = "corrected", "the public model, corrected"

    def __init__(self, holdout: Holdout, first: Trained) -> None:
        self.holdout, self.first = holdout, first
        self.corrector: LocalStudent | None = None

    @property
    def current(self) -> Trained | None:
        return corrected(self.first, self.corrector) if self.corrector else None

    def train(self, budget: Budget, share: float, final: bool) -> None:
        self.corrector = self.corrector or corrector_for(self.first, self.holdout, budget, self.name)
        # What a few scenes teach about a good model's errors holds for those scenes above all.
        self.corrector.cautious = len(self.holdout.held) < FEWEST_IMAGES
        self.corrector.train(budget, share, final)
