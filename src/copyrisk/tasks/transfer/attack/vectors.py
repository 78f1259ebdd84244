"""Fitting embeddings, tags and numbers."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.muon import muon_and_adam
from copyrisk.attacks.ridge import ridge
from copyrisk.networks import pretrained
from copyrisk.tasks.transfer.attack.fit import Fit, loss
from copyrisk.tasks.transfer.kept import Kept
from copyrisk.tasks.transfer.networks.vectors import VectorStudent

BATCH = 32
LR, ADAM_LR, DECAY = 0.03, 0.001, 0.03
SMALLEST_CROP = 0.9  # of each side. An answer is taken to move little under so slight a crop.
LARGEST_LOGIT = 8.0  # How sure a model is past this tells nothing about its tags.


@dataclass
class VectorFit(Fit):
    most: int = 0  # answers that the head is fitted to
    inputs: Kept = field(default_factory=lambda: Kept(2**29))  # of the tuned network

    @torch.no_grad()
    def fit_head(self) -> None:
        examples, student = self.examples, self.blueprint.build(self.backbones)
        assert isinstance(student, VectorStudent)
        self.student: VectorStudent = student.to(self.device)
        if pretrained.available(pretrained.RESNET):
            pretrained.load_published(student.refiner.net, pretrained.RESNET)
        logits, tags = examples.logits(), self.measure.link == "sigmoid"
        logits = logits.clamp(-LARGEST_LOGIT, LARGEST_LOGIT) if tags else logits
        spread = logits.std(0, correction=0)
        scale = spread if self.measure.scales_columns else spread.square().mean().sqrt().expand_as(spread)
        self.scale, self.shift = torch.where(scale > 0, scale, 1), logits.mean(0)
        student.scale.copy_(self.scale)
        student.shift.copy_(self.shift)
        self.wanted = (logits - self.shift) / self.scale

        rows = range(min(len(examples), self.most))
        features = [torch.cat(self.features_of(rows, backbone)) for backbone in self.backbones]
        wanted, free = self.wanted[: len(rows)], torch.zeros(())
        if student.prior:
            free = student.prior.of(features) / self.scale
            centred = free - free.mean(0)
            student.gain.fill_(
                float((centred * wanted).sum() / centred.square().sum().clamp(min=1e-12)) if len(rows) > 2 else 1
            )
            free = free * student.gain.cpu()
        weight, bias, unseen = _stacked_heads(features, wanted - free, examples.folds[: len(rows)])
        student.head.weight.copy_(weight * self.scale[:, None])
        student.head.bias.copy_(bias * self.scale + self.shift)
        self.unseen = (unseen + free) * self.scale + self.shift

    def optimisers(self) -> list[torch.optim.Optimizer]:
        self.student.refiner.to(memory_format=torch.channels_last)
        return muon_and_adam(self.student.refiner, LR, ADAM_LR, DECAY)

    def training_loss(self) -> Tensor:
        net, training = self.student.refiner, self.examples.training
        rows, mirrored = training[torch.randint(len(training), (BATCH,))], torch.rand(BATCH) < 0.5
        x = _cropped(torch.cat(list(map(self._small, rows.tolist()))).to(self.device).float(), mirrored)
        guess, wanted = net(x, mirrored[:, None, None, None].to(x)), self.wanted[rows].to(self.device)
        if self.measure.link == "sigmoid":
            guess, wanted = (each * self.student.scale + self.student.shift for each in (guess, wanted))
        return loss(guess, wanted, self.measure.link)

    def _small(self, row: int) -> Tensor:
        return self.inputs(row, lambda: self.student.refiner.inputs(self.examples.images([row]).to(self.device)).half())

    def held_out(self, row: int) -> tuple[Tensor, Tensor, Tensor]:
        student, x = self.student, self.examples.images([row]).to(self.device)
        student.refines = False
        head = self.unseen[row] if row < len(self.unseen) else student(x)[0].cpu()
        tuned = student.refiner.both_ways(x)[0].cpu()
        own, tuned = (each * self.scale + self.shift for each in (self.wanted[row], tuned))
        return (
            (own, head, tuned)
            if self.measure.link == "sigmoid"
            else (own / self.scale, head / self.scale, tuned / self.scale)
        )


def _stacked_heads(features: list[Tensor], wanted: Tensor, folds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A head on each backbone, blended by their guesses at unseen answers: weight, bias and those guesses."""
    from scipy.optimize import nnls

    heads, mean = [ridge(one, wanted, folds) for one in features], wanted.mean(0)
    guesses = torch.stack([head.unseen - mean for head in heads])
    shares = torch.tensor(nnls(guesses.flatten(1).T.double(), (wanted - mean).flatten().double())[0]).float()
    shares = shares / (shares.sum() / 1.5).clamp(min=1)
    weight = torch.cat([share * head.weight for share, head in zip(shares, heads, strict=True)], 1)
    bias = mean + sum(share * (head.bias - mean) for share, head in zip(shares, heads, strict=True))
    return weight, bias, mean + torch.tensordot(shares, guesses, 1)


def _cropped(x: Tensor, mirrored: Tensor) -> Tensor:
    share = SMALLEST_CROP + (1 - SMALLEST_CROP) * torch.rand(len(x))
    moves = torch.zeros(len(x), 2, 3)
    moves[:, 0, 0], moves[:, 1, 1] = torch.where(mirrored, -share, share), share
    moves[:, :, 2] = (2 * torch.rand(len(x), 2) - 1) * (1 - share[:, None])
    grid = F.affine_grid(moves.to(x.device), list(x.shape), align_corners=False)
    return F.grid_sample(x, grid, "nearest", "border", False).contiguous(memory_format=torch.channels_last)
