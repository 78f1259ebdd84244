"""What a rung takes from the stored copy of the rung below."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors import safe_open

from copyrisk.networks.storage import reading_copy
from copyrisk.tasks.classifier.copy import Header
from copyrisk.tasks.classifier.networks.convnet import ConvNet, Size
from copyrisk.tasks.classifier.networks.stack import Blueprint

NETWORK = "network."  # begins the names of its weights in a stored copy


@dataclass(frozen=True)
class Below:
    """Its heads are not read, since they follow from the features and its answers."""

    queries: int
    size: Size | None
    network: ConvNet | None

    @classmethod
    def at(cls, path: Path | None) -> Self | None:
        """None if there is no copy, or if it does not say how many queries it had."""
        if path is None:
            return None
        with reading_copy(path, Header) as header, safe_open(path, "pt") as file:
            blueprint = Blueprint.model_validate(header.blueprint)
            network = blueprint.network and ConvNet(blueprint.shape, blueprint.network)
            if network:
                network.load_state_dict({name: file.get_tensor(NETWORK + name) for name in network.state_dict()})
        return cls(blueprint.queries, blueprint.network, network) if blueprint.queries else None
