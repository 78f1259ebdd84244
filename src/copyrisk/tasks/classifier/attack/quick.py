"""Stand-in copies, cheap enough to fit one for each point of a curve."""

from collections.abc import Sequence

import torch
from torch import Tensor

from copyrisk.devices import current_device
from copyrisk.tasks.classifier.attack.features import batch_size, started
from copyrisk.tasks.classifier.attack.heads import ridge, targets
from copyrisk.tasks.classifier.attack.job import Images, Job
from copyrisk.tasks.classifier.attack.plan import affordable

WORK = 8e11  # operations for the features: some seconds on two cores
LADDER = tuple({"resnet": side} for side in (64, 96, 128))
MOST_WIDTH = 1024  # of the features, since each head's cost grows with its cube


@torch.no_grad()
def quick_copies(job: Job, subsets: Sequence[Tensor], images: Images) -> list[Tensor]:
    """For each subset of the answers' positions, the classes that a ridge head fitted to it gives `images`."""
    if not subsets:
        return []
    device, answered = current_device(), job.answered()
    used, places = torch.cat(list(subsets)).unique(return_inverse=True)
    sides = affordable(images.shape, WORK / (len(used) + len(images)), LADDER)
    (backbone,) = started(sides, images.shape, answered.images[used[:32].tolist()].to(device) / 255)
    size = batch_size(max(backbone.side, *images.shape[1:]), device)

    def features(source: Images, indices: Tensor) -> Tensor:
        batches = (source[some.tolist()].to(device) / 255 for some in indices.split(size))
        return torch.cat([backbone(x)[:, -MOST_WIDTH:].clone() for x in batches])

    known, unknown = features(answered.images, used), features(images, torch.arange(len(images)))
    heads = (
        ridge(known[rows], targets(answered, used[rows]).to(device)) for rows in places.split([*map(len, subsets)])
    )
    return [head.logits(unknown).argmax(1).cpu() for head in heads]
