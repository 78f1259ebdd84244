"""The second paper's surrogates: timm backbones, each under a head."""

from collections.abc import Sequence

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.errors import InputError, brief
from copyrisk.papers.uncertainty.heads import BayesLinear, ConcreteLinear, head
from copyrisk.papers.uncertainty.names import UNTRAINED
from copyrisk.tasks.classifier.networks.committee import Committee

LEAST_SIDE, LEAST_INCEPTION_SIDE = 64, 96  # smaller images are enlarged


def timm_backbone(name: str, channels: int, pretrained: bool) -> nn.Module:
    if not timm.is_model(name) or ":" in name:  # a stored name must not send timm to a hub or a folder
        raise InputError(f"timm has no backbone {name!r}")
    pretrained = pretrained and not name.endswith(UNTRAINED)
    try:
        return timm.create_model(name.removesuffix(UNTRAINED), pretrained, num_classes=0, in_chans=channels)
    except Exception as error:
        advice = f"{name.partition('.')[0]}{UNTRAINED} needs no weights"
        raise InputError(f"cannot get the backbone {name} ({advice}): {brief(error)}") from error


class Member(nn.Module):
    """Gives logits: N×classes, or passes×N×classes when a sampled head is evaluated."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, method: str, name: str, shape: Sequence[int], classes: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone = timm_backbone(name, shape[0], pretrained)
        config = timm.data.resolve_model_data_config(self.backbone)
        least = LEAST_INCEPTION_SIDE if "inception" in name else LEAST_SIDE
        self.size = [max(side, least) for side in shape[1:]]
        if getattr(self.backbone, "pretrained_cfg", {}).get("fixed_input_size"):
            self.size = list(config["input_size"][1:])
        for buffer, key in (("mean", "mean"), ("deviation", "std")):
            values = torch.tensor(config[key])
            self.register_buffer(buffer, (values if len(values) == shape[0] else values.mean()).view(-1, 1, 1))
        with torch.no_grad():
            self.head = head(method, self.eval().features(torch.zeros(1, *shape)).shape[1], classes)
        self.train()

    def features(self, x: Tensor) -> Tensor:
        x = F.interpolate((x - self.mean) / self.deviation, self.size, mode="bilinear")
        return self.backbone(x.contiguous(memory_format=torch.channels_last))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def penalty(self) -> Tensor | int:
        """What the head's prior adds to the loss of the whole training set."""
        return sum(layer.penalty() for layer in self.head if isinstance(layer, ConcreteLinear | BayesLinear))


class Surrogate(Committee):
    def __init__(
        self, method: str, backbones: Sequence[str], shape: Sequence[int], classes: int, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.networks = nn.ModuleList(Member(method, name, shape, classes, pretrained) for name in backbones)

    def members(self, x: Tensor) -> Tensor:
        logits = [network(x) for network in self.networks]
        return torch.cat([each if each.ndim == 3 else each[None] for each in logits]).softmax(2)
