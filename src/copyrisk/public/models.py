"""An audit's public models: the user's and the defaults, opened when first needed."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from torch import Tensor

from copyrisk.devices import isolated
from copyrisk.errors import CopyriskError, InputError
from copyrisk.images.pixels import Pixels
from copyrisk.public.building import built, feeds_of
from copyrisk.public.defaults import defaults
from copyrisk.public.model import PublicModel
from copyrisk.public.offers import Offer, offers
from copyrisk.public.signature import Signature, signature_of
from copyrisk.runs.public import Outcome, PublicTrial
from copyrisk.settings import NO_DEFAULTS, Public
from copyrisk.targets.probing.probe import FEWEST_IMAGES, LABEL_PIXELS, LARGEST_SIDE, MOST_IMAGES
from copyrisk.tensors import to_array

Suits = Callable[[Signature], bool]


class PublicModels:
    """Call it to get those that suit a task. The first call settles them, and later ones return the same modules.

    With `raw`, they give their own values and not pictures or classes. No default is of that sort.
    """

    def __init__(self, named: Sequence[Public] = (), raw: bool = False) -> None:
        self._raw = raw
        self._named = [model for model in named if model != NO_DEFAULTS]
        self._defaults = defaults() if len(self._named) == len(named) and not raw else []
        self._models: list[PublicModel] | None = None
        self._trials: list[PublicTrial] = []

    def __call__(self, images: Iterable[Tensor], suits: Suits) -> list[PublicModel]:
        """`images` are the attack's own, each C×H×W in [0, 1], as a pool gives them. Only the first few are read.

        This may download, so call it before a fit's clock starts. A model that fails is recorded and left out.
        """
        if self._models is None:
            side = 2 * LARGEST_SIDE if self._raw else LARGEST_SIDE  # Those models are held to the sample's size.
            self._models, sample = [], _sample(images, side=side) if self._named or self._defaults else []
            with isolated():
                for offer in [*self._offers, *self._fetched(sample, suits)] if sample else []:
                    self._models += self._tried(offer, sample, suits)
        return self._models

    @property
    def trials(self) -> list[PublicTrial]:
        """What became of each. Until the task asks for them, none suits it."""
        return self._trials or [offer.trial for offer in self._offers]

    def digest(self) -> str | None:
        """Of the user's models. Raises `InputError` if one cannot be opened."""
        profiles = [offer.target.profile for offer in self._offers if offer.target]
        parts = [f"{each.fingerprint} {each.side_files} {each.feed and each.feed.options()}" for each in profiles]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest() if parts else None

    def check(self, images: Iterable[Tensor]) -> None:
        """Raise `InputError` if a model that the user named gives neither pictures nor scores."""
        named = [offer.target for offer in self._offers if offer.target and offer.trial.origin == "named"]
        for image in _sample(images, 1) if named else []:
            for target in map(copy.copy, named):
                try:
                    signature_of(target, image)
                except CopyriskError as error:
                    raise InputError(f"--public: {error}") from error

    @cached_property
    def _offers(self) -> list[Offer]:
        found = [offer for model in self._named for offer in offers(model)]
        for offer in found:
            if offer.target:
                offer.target.keep_values(self._raw)
        return found

    def _fetched(self, sample: Sequence[Pixels], suits: Suits) -> Iterator[Offer]:
        return (each.fetch() for each in self._defaults if suits(each.signature.on(sample[0].shape[2])))

    def _tried(self, offer: Offer, sample: Sequence[Pixels], suits: Suits) -> Iterator[PublicModel]:
        target, channels = offer.target, sample[0].shape[2]

        def record(outcome: Outcome, detail: object, name: str = offer.trial.name) -> None:
            self._trials.append(
                offer.trial.model_copy(update={"name": name, "outcome": outcome, "detail": str(detail)})
            )

        if target is None:
            self._trials.append(offer.trial)
            return
        try:
            own = signature_of(target, sample[0])
            if own.on(channels).inputs != channels or not suits(own.on(channels)):
                record("unsuitable", own)
                return
            feeds = feeds_of(target, own, sample)
        except CopyriskError as error:
            record("failed", error)
            return
        for number, feed in enumerate(feeds, 1):
            name, fed = self._unique(offer.trial.name + f" (feed {number})" * (len(feeds) > 1)), copy.copy(target)
            fed.feed = feed
            try:
                model = built(name, fed, own, sample)
            except CopyriskError as error:
                record("failed", error, name)
            else:
                record("used", fed.feed, name)
                yield model

    def _unique(self, name: str) -> str:
        """Baselines are known by their names, and two files may both be `model.onnx`."""
        taken = {trial.name for trial in self._trials}
        return next(each for n in range(1, len(taken) + 2) if (each := name + f" ({n})" * (n > 1)) not in taken)


def _sample(images: Iterable[Tensor], most: int = MOST_IMAGES, side: int = LARGEST_SIDE) -> list[Pixels]:
    """As many as probing can use. Large ones are thinned."""
    sample: list[Pixels] = []
    for image in images:
        step = -(-max(image.shape[-2:]) // side)
        sample.append(to_array(image.detach().reshape(1, *image.shape[-3:]))[::step, ::step].copy())
        pixels = sum(each[..., 0].size for each in sample)
        if len(sample) >= most or (len(sample) >= FEWEST_IMAGES and pixels >= LABEL_PIXELS):
            break
    return sample
