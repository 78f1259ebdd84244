"""How a kind's answers become tensors and back. Attacks and defences both read answers through this."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from copyrisk.runs.store import Exchange
from copyrisk.targets.base import Reply


class AnswerFormat(ABC):
    are_pictures = False  # whether the tensor of a float answer is the model's own, and is served clipped to 0 and 1

    @abstractmethod
    def to_tensor(self, exchanges: Sequence[Exchange]) -> Tensor:
        """The answers to queries of one shape, as one batch."""

    @abstractmethod
    def to_replies(self, values: Tensor, exchanges: Sequence[Exchange]) -> list[Reply]:
        """The replies that serve `values` in place of those exchanges' own."""

    def served(self, exchanges: Sequence[Exchange]) -> Tensor:
        """Defended answers as the tensor that a caller of the defended model gets."""
        return self.to_tensor(exchanges)

    def for_attack(self, exchange: Exchange) -> Exchange:
        """The part of an exchange that an attack may see."""
        return exchange

    def check_defendable(self, reply: Reply) -> None:
        """Raises `InputError` if an answer holds nothing that a defence could change."""
        return
