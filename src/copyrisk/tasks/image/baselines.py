"""What anyone could do without a query."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn

from copyrisk.public.model import PublicModel
from copyrisk.public.models import PublicModels
from copyrisk.public.signature import Signature
from copyrisk.tasks.image.networks.corrected import Corrected, Difference
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter, classical
from copyrisk.tasks.image.networks.pretrained import starts_for
from copyrisk.tasks.image.networks.views import SPREAD

HOPELESS = 2.0  # dB behind another baseline, which no averaging of views makes up
PUBLIC_TILE = 768  # A public model may look at the whole picture, so it is cut into tiles only past 1,152 pixels.


def suitable(public: PublicModels, images: Iterable[Tensor], geometry: Geometry) -> list[PublicModel]:
    return public(images, Signature(geometry.inputs, geometry.outputs, geometry.scale).__eq__)


def in_views(model: nn.Module, geometry: Geometry) -> Corrected:
    """The mean of its answers to four flipped views."""
    return Corrected(Filter.bicubic(geometry), Difference(model, geometry), SPREAD)


def image_baselines(
    geometry: Geometry, colour: Tensor, public: list[PublicModel], roughly: Callable[[nn.Module], float]
) -> dict[str, nn.Module]:
    """The filters, the public models, and the pretrained network that scores best `roughly`.

    The best networks also average as many views as a copy can, or the queries would get the credit for what those gain.
    """
    filters = classical(geometry, colour)
    starts = {f"a generic pretrained {start.name}": start.model(geometry) for start in starts_for(geometry)}
    published: dict[str, nn.Module] = {f"the public model {model.name}": model for model in public}
    scores = {name: roughly(model) for name, model in {**filters, **starts, **published}.items()}
    start, hopeful = max(starts, key=scores.__getitem__), max(scores.values()) - HOPELESS
    if scores[start] > hopeful:
        starts[start].views = SPREAD
    if published and scores[best := max(published, key=scores.__getitem__)] > hopeful:
        published[f"{best}, averaged over four views"] = in_views(published[best], geometry)
    return {**filters, start: starts[start], **published}
