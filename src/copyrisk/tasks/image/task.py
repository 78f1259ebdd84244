"""The audit of a model that answers a picture with a picture."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted
from copyrisk.defences.base import Attacker, DefenceFunction
from copyrisk.defences.specs import Catalogue
from copyrisk.errors import InputError
from copyrisk.images.sources import Source
from copyrisk.plugins import Reference
from copyrisk.runs.folder import Run
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Store
from copyrisk.settings import Settings
from copyrisk.tasks.base import Pairs, Task
from copyrisk.tasks.doubts import Doubt
from copyrisk.tasks.image.answers import ImageFormat, StoredImages
from copyrisk.tasks.image.attackers import attackers
from copyrisk.tasks.image.baselines import PUBLIC_TILE
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.dataset import ImageDataset
from copyrisk.tasks.image.defences import Bits, Jpeg, Noise, Resolution
from copyrisk.tasks.image.doubts import doubts, inflated_by_unchanged
from copyrisk.tasks.image.evaluation import ImageEvaluation
from copyrisk.tasks.image.mark import FilterMark
from copyrisk.tasks.image.networks.own import Own, in_file
from copyrisk.tasks.image.networks.same import Same, reinitialised
from copyrisk.tasks.image.networks.trial import try_out
from copyrisk.tasks.image.pairs import PairReader
from copyrisk.tasks.image.quality import PSNR
from copyrisk.tasks.image.recipe import FittedImages, ImageRecipe, Knowledge
from copyrisk.tasks.image.tracer import ImageTracer
from copyrisk.tasks.image.truth import against_truth
from copyrisk.tasks.image.watermark import Watermark

# The network of a user's recipe may look at the whole picture, so it is cut into tiles only past 2,304 pixels a side.
PLUGIN_TILE = 1536


class ImageTask(Task):
    noun, metric, answer_type = "an image-to-image model", PSNR, np.ndarray
    dataset_type, copy_type, tracer, most_repeats = ImageDataset, ImageCopy, ImageTracer(), 4
    catalogue: ClassVar[Catalogue] = {
        "watermark": Watermark,
        "jpeg": Jpeg,
        "bits": Bits,
        "noise": Noise,
        "resolution": Resolution,
        "mark": FilterMark,
    }

    def __init__(self, name: str, settings: Settings, module: nn.Module | None = None) -> None:
        if (settings.student or "").endswith(".py"):
            raise InputError(f"name the student's module or factory too, as in {settings.student}:Network")
        super().__init__(name, settings, module)
        if isinstance(self.recipe, ImageRecipe):
            self.recipe = replace(self.recipe, public=self.public)
        has_weights = module is not None and any(True for _ in module.parameters())
        prefers_same = isinstance(self.recipe, ImageRecipe) and self.recipe.prefers_same and has_weights
        if reference := Reference.parse(settings.student):
            torch.manual_seed(settings.seed)  # The file may draw buffers when it is run.
            own = Own(reference)
            try_out(own)
            self.recipe = replace(self.recipe, student=own.name, architecture=lambda: own)
        elif settings.student == "same" or (prefers_same and not settings.student):
            if module is None:
                raise InputError("--student same needs a target that is a checkpoint or a PyTorch module")
            reinitialised(module)  # If that cannot be done, it shows before any query.
            self.recipe = replace(self.recipe, student="same", architecture=partial(reinitialised, module))

    def student_key(self, name: str) -> str:
        return "file.py:name" if in_file(name) else name

    def files(self) -> dict[str, list[Path]]:
        reference = Reference.parse(self.settings.student)
        return {"student_file": [reference.path]} if reference else {}

    def store_pairs(self, pairs: Pairs, tests: Pairs | None, store: Store) -> None:
        seeks_detail = isinstance(self.recipe, ImageRecipe) and self.recipe.seeks_detail
        settings = replace(self.settings, test_count=self.settings.test_count or store.planned(TEST) or None)
        store.drop(store.parts())
        PairReader(pairs, tests, settings).store(store, seeks_detail)

    @classmethod
    def resemblance(cls, store: Store) -> Doubt | None:
        return next((doubt for doubt in doubts(store) if doubt.kinds), None)

    def doubts(self, store: Store) -> Iterator[Doubt]:
        yield from doubts(store)
        yield from inflated_by_unchanged(StoredImages(store), self.threshold)

    def answer_format(self, store: Store) -> StoredImages:
        return StoredImages(store)

    @classmethod
    def served_format(cls, logits: bool | None) -> ImageFormat:
        return ImageFormat()

    def make_copy(self, fitted: Fitted, oracle: Oracle, store: Store) -> ImageCopy:
        assert isinstance(oracle.answers, StoredImages)
        geometry, depths = oracle.answers.layout.geometry, oracle.answers.layout.depths
        if isinstance(fitted, FittedImages):
            tile = PUBLIC_TILE if fitted.blueprint.public else None
            return ImageCopy(fitted.model, geometry, depths, fitted.blueprint, tile)
        try:
            return ImageCopy(Same(fitted.model.cpu(), geometry), geometry, depths, tile=PLUGIN_TILE)
        except InputError:
            raise InputError(
                f"the recipe's copy must map {geometry.inputs} channels to {geometry.outputs} at ×{geometry.scale}, as "
                "the target does, for images of any size"
            ) from None

    def evaluation(self, run: Run, store: Store) -> ImageEvaluation:
        return ImageEvaluation(run, store, self.settings, self.recipe, self.threshold, self.public)

    def attackers(self, defence: DefenceFunction) -> Iterator[Attacker]:
        return attackers(defence, self.recipe)

    def repeating_attacker(self, repeats: int, defence: DefenceFunction) -> Attacker:
        return replace(super().repeating_attacker(repeats, defence), knowledge=Knowledge())

    @classmethod
    def against_truth(cls, run: Run, test: Source, truth: Source) -> tuple[float, float]:
        return against_truth(run, test, truth)
