"""Training the student that sets tones by the whole picture: on scattered pixels of many answers at a time."""

import torch
from torch import Tensor

from copyrisk.attacks.budget import Budget, scale_rates, seed_all
from copyrisk.attacks.muon import muon_and_adam
from copyrisk.tasks.image.attack.correction import corrected, corrector_for
from copyrisk.tasks.image.attack.holdout import Holdout
from copyrisk.tasks.image.attack.plan import work_left
from copyrisk.tasks.image.attack.student import Student, Trained
from copyrisk.tasks.image.attack.windows import Windows
from copyrisk.tasks.image.networks.blueprint import Blueprint
from copyrisk.tasks.image.networks.tone import Member, Tone, planes, statistics

LR, ADAM_LR, DECAY = 0.02, 0.005, 0.1
ANSWERS, PIXELS = 32, 48  # in a batch; of each
COST = 0.3  # of a step, beside one on windows
# A longer fit learns to recall the queries by their statistics, so more effort goes to more members.
STEPS, MEMBERS = 800, 3
NOISE = 0.2  # on the standardised statistics, for the same reason
KEPT_PIXELS = 2**20  # of all answers together
READ_PIXELS = 6e6  # values of queries that may be read for each unit of work
MEMBER_WORK, CORRECTOR_WORK = 8, 4  # units that must be left for each member, and after them for a corrector


class ToneStudent(Student):
    name, title = "tone", "a tone network on the whole picture"
    allowance = -1.0

    def __init__(self, holdout: Holdout, trial_share: float) -> None:
        self.holdout, self.trial_share = holdout, trial_share
        self._trained: Trained | None = None

    @property
    def current(self) -> Trained | None:
        return self._trained

    def train(self, budget: Budget, share: float, final: bool) -> None:
        """Its members are quick to train, so the final ones start anew, with the held-out answers too."""
        if not final:
            self._trained = self._members(budget, share, 1, final)
            return
        if self._trained is None and self.holdout.held:
            self.train(budget, self.trial_share, final=False)
        if self._trained:
            self.holdout.cleaner.search_again()
            self.holdout.clean(self._trained.model, 1)
            self.holdout.release(self._trained.model)
        members = budget.decide("members", int, lambda: min(int(self._left(budget) / MEMBER_WORK), MEMBERS))
        self._trained = first = self._members(budget, share, max(members, 1), final)
        if budget.decide("corrects", bool, lambda: self._left(budget) >= CORRECTOR_WORK):
            corrector = corrector_for(first, self.holdout, budget, "corrector")
            corrector.train(budget, share, final)
            self._trained = corrected(first, corrector)

    def _left(self, budget: Budget) -> float:
        return work_left(budget, self.holdout.device)

    def _members(self, budget: Budget, share: float, count: int, final: bool) -> Trained:
        seed_all(budget.seed + final)
        blueprint = Blueprint(student="tone", geometry=self.holdout.data.geometry, members=count)
        tone = blueprint.build().to(self.holdout.device).to(memory_format=torch.channels_last)
        assert isinstance(tone, Tone)
        pixels, raw = self._examples(
            budget.decide(f"{self.part(final)}-read", float, lambda: self._left(budget) * share * READ_PIXELS)
        )
        tone.centre = raw.mean(0)
        # A statistic that hardly varies among a few queries may well vary on other pictures.
        tone.spread = raw.std(0, correction=0) + (raw.abs().mean(0) + 0.01) / len(raw)
        for number, member in enumerate(tone.members):
            own = share / (count - number * share)
            with budget.part(f"{self.part(final)}-{number}", own, COST, STEPS) as part:
                self._train_member(member, pixels, tone.standardised(raw), part)
        return Trained(tone.eval(), blueprint, "The copy sets each pixel's tone by statistics of the whole picture.")

    def _train_member(self, member: Member, pixels: Windows, features: Tensor, budget: Budget) -> None:
        optimisers = muon_and_adam(member, LR, ADAM_LR, DECAY)
        planes_of = pixels.x, pixels.y, pixels.weight, pixels.clipped
        for done in budget.loop({"member": member, "muon": optimisers[0], "adam": optimisers[1]}):
            answers = torch.randint(len(features), (ANSWERS,))
            places = torch.randint(pixels.x.shape[1], (ANSWERS, PIXELS))
            batch = Windows(*(plane[answers[:, None], places].mT[..., None] for plane in planes_of))
            noisy = features[answers] + NOISE * torch.randn_like(features[answers])
            member.zero_grad()
            batch.loss(member(batch.x, noisy), 8 * self.holdout.rounding).backward()
            scale_rates(optimisers, min((budget.step + 1) / 20, 1 - done))
            for optimiser in optimisers:
                optimiser.step()

    @torch.no_grad()
    def _examples(self, room: float) -> tuple[Windows, Tensor]:
        """Random pixels of the answers, each plane as answers×pixels×channels, and the queries' statistics."""
        sampler = self.holdout.sampler
        indices = sampler.areas.nonzero()[:, 0]
        usable = indices[: max(int((sampler.areas[indices].cumsum(0) <= room).sum()), 16)].tolist()
        count, drawn = min(KEPT_PIXELS // len(usable), 2**15), list[Tensor]()
        for row, index in enumerate(usable):
            whole = sampler.whole(index)
            places = torch.randint(whole.weight.numel(), (count,))
            each = planes(whole.x), whole.y, whole.weight, whole.clipped
            found = [*(plane[0].flatten(1).T[places] for plane in each), statistics(whole.x)[0]]
            drawn = drawn or [one.new_empty(len(usable), *one.shape) for one in found]
            for rows, one in zip(drawn, found, strict=True):
                rows[row] = one
        return Windows(*drawn[:-1]), drawn[-1]
