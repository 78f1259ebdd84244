"""The mean of two copies."""

from torch import Tensor, nn

from copyrisk.tasks.image.networks.same import Same


class Blend(nn.Module):
    def __init__(self, one: nn.Module, other: nn.Module) -> None:
        super().__init__()
        self.one, self.other = one, other
        self.reach = max(getattr(model, "reach", Same.reach) for model in (one, other))
        self.multiple = max(getattr(model, "multiple", 1) for model in (one, other))

    def forward(self, x: Tensor) -> Tensor:
        return (self.one(x) + self.other(x)) / 2
