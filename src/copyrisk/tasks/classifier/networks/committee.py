"""What every copy of a classifier is."""

from collections.abc import Sequence

from torch import Tensor, nn


class Committee(nn.Module):
    """A copy of a classifier. It takes float N×C×H×W in [0, 1], in the pool's shape."""

    passes = 1  # how many sampled sub-networks it averages
    variance_curve: Sequence[tuple[float, float]] = ()  # epochs, and the variance among its members then

    def members(self, x: Tensor) -> Tensor:
        """The class probabilities of each member or sampled sub-network: members×N×classes."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        """N×classes probabilities."""
        return self.members(x).mean(0)


class Single(Committee):
    """One network that gives probabilities."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def members(self, x: Tensor) -> Tensor:
        return self.net(x)[None]


class Constant(Committee):
    """It always gives its only class."""

    def members(self, x: Tensor) -> Tensor:
        return x.new_ones(1, len(x), 1)
