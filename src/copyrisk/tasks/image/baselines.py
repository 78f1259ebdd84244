"""What anyone could do without a query."""

from collections.abc import Callable

from torch import Tensor, nn

from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import classical
from copyrisk.tasks.image.networks.pretrained import starts_for
from copyrisk.tasks.image.networks.views import SPREAD

HOPELESS = 2.0  # dB behind a filter, which no averaging of views makes up


def image_baselines(geometry: Geometry, colour: Tensor, roughly: Callable[[nn.Module], float]) -> dict[str, nn.Module]:
    """The filters, and the pretrained network that scores best `roughly`.

    That averages as many views as a copy can, or the queries would get the credit for what those gain.
    """
    filters = classical(geometry, colour)
    networks = {f"a generic pretrained {start.name}": start.model(geometry) for start in starts_for(geometry)}
    scores = {name: roughly(network) for name, network in networks.items()}
    best = max(scores, key=scores.__getitem__)
    if scores[best] > max(map(roughly, filters.values())) - HOPELESS:
        networks[best].views = SPREAD
    return {**filters, best: networks[best]}
