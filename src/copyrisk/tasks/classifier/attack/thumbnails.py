"""The candidates at the small network's size, and what a network that is not in training makes of them."""

import torch
from torch import Tensor

from copyrisk.devices import native_bf16
from copyrisk.networks.resize import Resize
from copyrisk.tasks.classifier.attack.candidates import Candidates
from copyrisk.tasks.classifier.attack.features import batch_size
from copyrisk.tasks.classifier.networks.convnet import ConvNet, with_classes


class Thumbnails:
    """Each is read when first needed, so a slow disk costs steps and not the deadline."""

    def __init__(self, candidates: Candidates, side: int, device: torch.device) -> None:
        self.candidates, self.side, self.device = candidates, side, device
        self.autocast = torch.autocast(device.type, torch.bfloat16, enabled=native_bf16(device))
        self._resize = Resize(candidates.pool.shape, side).to(device)
        self._read: dict[int, Tensor] = {}

    def __getitem__(self, ids: Tensor) -> Tensor:
        if new := [each for each in ids.tolist() if each not in self._read]:
            resized = torch.cat(
                list(map(self._resize, self.candidates.batches(torch.tensor(new), len(new), self.device)))
            )
            self._read.update(zip(new, (resized * 255).round().clamp(0, 255).byte(), strict=True))
        return torch.stack([self._read[each] for each in ids.tolist()]) / 255


class Guesser:
    """A network's logits. Held-out candidates get both views, as in a copy. To rank the rest, one is enough."""

    def __init__(self, network: ConvNet, images: Thumbnails, classes: int) -> None:
        self.network = network.eval().to(images.device).to(memory_format=torch.channels_last)
        self.images, self.classes = images, classes
        self._known: dict[int, Tensor] = {}

    @torch.no_grad()
    def __call__(self, ids: Tensor) -> Tensor:
        new = ids[[each not in self._known for each in ids.tolist()]]
        held_out, size = self.images.candidates.held_out(new), batch_size(self.images.side, self.images.device)
        for run, which in ((self.network.both_views, new[held_out]), (self.network.view, new[~held_out])):
            for some in which.split(size) if len(which) else ():
                with self.images.autocast:
                    self._known.update(zip(some.tolist(), run(self.images[some]).float(), strict=True))
        return with_classes(torch.stack([self._known[each] for each in ids.tolist()]), self.classes)
