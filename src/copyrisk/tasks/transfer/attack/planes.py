"""Fitting masks and maps.

The head's guesses come from folds that left their image out, so all that follows learns how far to believe it.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.muon import muon_and_adam
from copyrisk.attacks.ridge import ridge
from copyrisk.tasks.transfer.attack.fit import Fit, loss
from copyrisk.tasks.transfer.inputs import resized
from copyrisk.tasks.transfer.measure import linked
from copyrisk.tasks.transfer.networks.planes import PlaneStudent

COMMON = 12  # images that a class must appear in to be refined, or a quarter of all if that is fewer
MIXED_PIXELS = 40_000
TILTS = (0, 0.2, 0.4, 0.6, 0.8)  # of each class's rarity, which may be added to its logit
TILTING_SIDE = 48
WINDOW, STEP_PIXELS = 80, 2**15
LR, ADAM_LR, DECAY = 0.02, 0.003, 0.03


class PlaneFit(Fit):
    student: PlaneStudent
    untested_trust = 0.5

    @torch.no_grad()
    def fit_head(self) -> None:
        examples, self.link = self.examples, self.measure.link
        self.wanted, scale, shift = _standardised(examples.logits(), self.link == "softmax")
        shares = torch.stack([linked(one[None].float(), self.link)[0].mean((1, 2)) for one in self.wanted])
        self.blueprint.common = self._common()
        student = self.blueprint.build(self.backbones)
        assert isinstance(student, PlaneStudent)
        self.student = student.to(self.device)
        student.scale.fill_(scale)
        student.shift.fill_(shift)
        self.images = torch.cat([student.shrink(x).half().cpu() for x in self._each_image()])
        coarse = self._fit_patches() if student.head else [None] * len(examples)
        rarity = -(shares.mean(0).clamp(min=0) + 1e-5).log() if self.link == "softmax" else torch.zeros(shares.shape[1])
        self._fit_mix(coarse, rarity)
        self.starts = torch.empty_like(self.wanted)
        for row, one in enumerate(coarse):
            self.starts[row] = student.start(self._on_grid(row), one, self._public(row))[0].clamp(-1e3, 1e3)
        if self.link == "softmax":
            seen = torch.stack([one.argmax(0).flatten().bincount(minlength=len(one)) for one in self.wanted]).any(0)
            student.shift.copy_(self._tilt(rarity * seen)[:, None, None])

    def optimisers(self) -> list[torch.optim.Optimizer]:
        self.student.refiner.to(memory_format=torch.channels_last)
        return muon_and_adam(self.student.refiner, LR, ADAM_LR, DECAY)

    def training_loss(self) -> Tensor:
        size, training = [min(WINDOW, side) for side in self.student.grid], self.examples.training
        rows = training[torch.randint(len(training), (max(STEP_PIXELS // math.prod(size), 1),))].tolist()
        mirrored, windows = torch.rand(len(rows)) < 0.5, []
        for row, mirror in zip(rows, mirrored, strict=True):
            # Windows that would stick out are pushed back in, so that the image's rim is seen often enough.
            corner = (
                torch.randint(-own // 4, side - own + own // 4 + 1, ()).clamp(0, side - own)
                for side, own in zip(self.student.grid, size, strict=True)
            )
            area: Any = (..., *(slice(start, start + own) for start, own in zip(map(int, corner), size, strict=True)))
            parts = self.images[row], self.starts[row], self.student.place[0], self.wanted[row]
            windows.append([part[area].flip(2) if mirror else part[area] for part in parts])
        x, start, place, wanted = (torch.stack(each).to(self.device).float() for each in zip(*windows, strict=True))
        logits = self.student.refined(x, start, place, mirrored[:, None, None, None].to(x))
        return loss(logits, wanted, self.link)

    def held_out(self, row: int) -> tuple[Tensor, Tensor, Tensor]:
        start = self.starts[row].float()
        refined = self.student.refined(self._on_grid(row), start[None].to(self.device), self.student.place)
        return self.wanted[row].float(), start, refined[0].cpu()

    def in_units(self, logits: Tensor) -> Tensor:
        """A map's measure is blind to its scale, so only a mask's tilt matters."""
        return logits + self.student.shift.cpu() if self.link == "softmax" else logits

    def _common(self) -> list[int]:
        columns = self.wanted.shape[1]
        if self.link != "softmax" or columns == 2:
            return list(range(columns))
        appears = sum(one.argmax(0).flatten().bincount(minlength=columns) > 0 for one in self.wanted)
        assert isinstance(appears, Tensor)
        return (appears >= min(COMMON, len(self.wanted) / 4, int(appears.max()))).nonzero()[:, 0].tolist()

    def _fit_patches(self) -> list[Tensor | None]:
        """Each output is brought to unit spread. Ridge shrinks a rare class most, which would otherwise never win."""
        examples, head = self.examples, self.student.head
        assert head and head.bias is not None
        patches = torch.cat([one.half() for one in self.features_of(range(len(examples)), self.backbones[0])])
        wanted = torch.stack(
            [resized(linked(one[None].float(), self.link)[0], patches.shape[2:]) for one in self.wanted]
        )
        x, y = (planes.permute(0, 2, 3, 1).flatten(0, 2) for planes in (patches, wanted))
        folds = examples.folds.repeat_interleave(len(x) // len(examples))
        found = ridge(x.float(), y, folds, _uncorrelated)
        mean = y.mean(0)
        spread = (F.linear(x[:: len(x) // 4096 + 1].float(), found.weight, found.bias) - mean).square().mean(
            0
        ).sqrt() + 1e-9
        weights = (y.amax(0) > 0.25 if self.link == "softmax" else 1) / spread  # A class that was never seen gets none.
        head.weight.copy_((found.weight * weights[:, None])[..., None, None])
        head.bias.copy_((found.bias - mean) * weights)
        unseen = ((found.unseen - mean) * weights).view(len(examples), *patches.shape[2:], -1).permute(0, 3, 1, 2)
        return list(unseen.to(self.device).split(1))

    def _fit_mix(self, coarse: Sequence[Tensor | None], rarity: Tensor) -> None:
        """A linear fit on random pixels. A rare class has only its rarity, and what public models say."""
        student, rows = self.student, []
        for row in range(0, len(coarse), -(-len(coarse) // 128)):
            head = torch.zeros_like(self.wanted[[row]]) if (one := coarse[row]) is None else student.enlarged(one)
            parts = student.local(self._on_grid(row), self._public(row)), head, self.wanted[[row]]
            pixels = torch.randint(math.prod(student.grid), (MIXED_PIXELS // min(len(coarse), 128),))
            rows.append([part[0].flatten(1).T.cpu()[pixels].float() for part in parts])
        local, head, wanted = map(torch.cat, zip(*rows, strict=True))
        mean, (powers, axes) = local.mean(0), torch.linalg.eigh(local.T.double().cov())
        public = sum(backbone.width for backbone in self.backbones[student.has_patches :])
        refined = student.spread.sum((1, 2, 3)).cpu()[:, None].clamp(min=float(bool(public)))
        whiten = (axes / (powers.clamp(min=0) + 1e-6 * powers.max().clamp(max=1) + 1e-9).sqrt()).float()
        local = F.pad((local - mean) @ whiten, [0, 1], value=1)
        weight, scalars = torch.zeros(len(rarity), local.shape[1]), torch.tensor([0.0, 1.0])
        search = torch.optim.LBFGS(
            [weight.requires_grad_(), scalars.requires_grad_()], max_iter=40, line_search_fn="strong_wolfe"
        )

        @torch.enable_grad()
        def error() -> Tensor:
            search.zero_grad()
            logits = local @ (weight * refined).T + scalars[0] * head - scalars[1] * rarity
            value = loss(logits, wanted, self.link) + 1e-3 / len(coarse) * weight.square().sum()
            value.backward()
            return value.detach()

        search.step(error)
        weight = weight.detach() * refined
        plain = weight[:, :-1] @ whiten.T
        student.gain.copy_(scalars[0])
        student.mix.weight.copy_(plain[..., None, None])
        student.mix.bias.copy_(weight[:, -1] - plain @ mean - scalars[1] * rarity)  # type: ignore[union-attr]

    def _tilt(self, rarity: Tensor) -> Tensor:
        """Mean IoU counts a rare class as much as a common one, so it pays to guess those more often."""
        step, columns = max(max(self.student.grid) // TILTING_SIDE, 1), self.examples.answers.columns
        # All images are laid side by side, since their pixels are pooled anyway.
        wanted, starts = (
            torch.cat(list(each[:256, :, ::step, ::step]), 2).float() for each in (self.wanted, self.starts)
        )
        truth = self.measure.decide(wanted, columns)

        def score(tilt: float) -> float:
            guess = self.measure.decide(starts + tilt * rarity[:, None, None], columns)
            return self.measure.compare([truth], [guess]).mean - 0.01 * tilt

        return max(TILTS, key=score) * rarity

    def _each_image(self) -> Iterator[Tensor]:
        return (self.examples.images([row]).to(self.device) for row in range(len(self.examples)))

    def _on_grid(self, row: int) -> Tensor:
        return self.images[row : row + 1].to(self.device).float()

    def _public(self, row: int) -> list[Tensor]:
        others = self.backbones[self.student.has_patches :]
        return [self.features.of(backbone, self.examples.images([row]).to(self.device)) for backbone in others]


def _standardised(logits: Tensor, classes: bool) -> tuple[Tensor, float, float]:
    """In half precision, with the scale and the shift that undo it. Those of classes need neither."""
    shift, scale = (0.0, 1.0) if classes else (float(logits.mean()), float(logits.std()) or 1.0)
    return logits.sub_(shift).div_(scale).clamp_(-1e4, 1e4).half(), scale, shift


def _uncorrelated(guesses: Tensor, wanted: Tensor) -> Tensor:
    """An error in which each column counts alike, whatever its size."""
    return 1 - F.cosine_similarity(guesses, wanted, 0, eps=1e-3).mean()
