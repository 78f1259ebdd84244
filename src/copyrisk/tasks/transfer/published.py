"""An audit's public models as backbones."""

from pathlib import Path

import torch
from torch import Tensor

from copyrisk.devices import current_device
from copyrisk.networks.stored_graph import StoredGraph
from copyrisk.public.models import PublicModels
from copyrisk.targets.base import are_logits
from copyrisk.tasks.transfer.measure import Link
from copyrisk.tasks.transfer.networks.backbones import Publication, Published


@torch.no_grad()
def published(public: PublicModels, x: Tensor, link: Link, *, planes: bool = False) -> list[Published]:
    """Those that give planes, or else vectors. `x` holds the attack's first images, as its copy sees them."""
    found = []
    for model in public(x, lambda signature: bool(signature.grid) == (planes or link == "softmax")):
        outputs = model(x[:4].to(current_device())).cpu().numpy()
        publication = Publication(name=model.name, shape=outputs.shape[1:], link=link, logits=are_logits(outputs))
        found.append(Published(publication, model))
    return found


def stored(model: Published, x: Tensor, folder: Path) -> Published | None:
    """As a copy holds it, if it can be written as ONNX."""
    if not (graph := model.net.graph(x[[0, 0]], folder)):
        return None
    publication = model.publication.model_copy(update={"size": len(graph)})
    return Published(publication, StoredGraph(graph, publication.shape))
