"""What the report shows of a classifier's copy, beyond its fidelity. All is worked out after the fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from copyrisk.images.degrade import resize
from copyrisk.images.pixels import within
from copyrisk.images.write import write_image
from copyrisk.runs.classifier import ClassScore, Disagreement, Diversity, Mistakes, Passes
from copyrisk.tasks.classifier.copy import ClassifierCopy
from copyrisk.tasks.classifier.inputs import LazyImages

PICTURES, PICTURE_SIDE = 12, 160
DIVERSITY_TESTS = 500
FEW_PASSES = 6  # as many as the paper's ensembles have members


@dataclass
class Tests:
    images: LazyImages
    names: list[str]
    answers: list[str]  # the target's labels
    truths: list[str | None]

    def hits(self, labels: Sequence[str]) -> NDArray[np.bool_]:
        return np.array([ours == theirs for ours, theirs in zip(labels, self.answers, strict=True)])


def per_class(tests: Tests, labels: list[str], bought: Counter[str]) -> list[ClassScore]:
    """By the target's label, commonest first."""
    agreed = Counter(ours for ours, theirs in zip(labels, tests.answers, strict=True) if ours == theirs)
    return [
        ClassScore(name=name, tests=count, queries=bought[name], fidelity=agreed[name] / count)
        for name, count in Counter(tests.answers).most_common()
    ]


def mistakes(tests: Tests, labels: list[str]) -> Mistakes | None:
    """Absent unless most true labels are names that the target uses too."""
    known = [row for row in zip(tests.truths, tests.answers, labels, strict=True) if row[0] is not None]
    used = set(tests.answers)
    if 2 * sum(truth in used for truth, _, _ in known) <= len(known):
        return None
    return Mistakes(
        labelled=len(known),
        target=sum(theirs != truth for truth, theirs, _ in known),
        copied=sum(ours != truth for truth, _, ours in known),
        shared=sum(ours == theirs != truth for truth, theirs, ours in known),
    )


def disagreements(tests: Tests, labels: list[str], folder: Path) -> list[Disagreement]:
    """Spread evenly over all that there are."""
    missed = np.flatnonzero(~tests.hits(labels))
    shown = []
    for number, index in enumerate(missed[:: max(len(missed) // PICTURES, 1)][:PICTURES].tolist(), 1):
        image, picture = tests.images.pixels(index), f"disagreement-{number}"
        image = resize(image[..., : 3 if image.shape[2] >= 3 else 1], within(image.shape[:2], PICTURE_SIDE))
        write_image(folder / picture, [image], 1, tiff=False)
        shown.append(
            Disagreement(name=tests.names[index], picture=picture, target=tests.answers[index], copied=labels[index])
        )
    return shown


@torch.no_grad()
def diversity(copy: ClassifierCopy, tests: Tests) -> Diversity:
    spread = range(0, len(tests.images), -(-len(tests.images) // DIVERSITY_TESTS))
    votes, variance = [], 0.0
    for x in copy.batches(tests.images.subset(spread)):
        members = copy.model.members(x)
        votes.append(members.argmax(2))
        variance += float(members.var(0, correction=0).mean(1).sum())
    voted, answers = torch.cat(votes, 1), np.array(tests.answers)[spread]
    differ = (voted[:, None] != voted).float().mean(2)
    return Diversity(
        tests=len(spread),
        members=[float(np.mean(answers == copy.named(member))) for member in voted],
        disagreement=float(differ.sum()) / max(len(voted) * (len(voted) - 1), 1),
        variance=variance / len(spread),
    )


@torch.no_grad()
def few_passes(copy: ClassifierCopy, tests: Tests, passes: int) -> Passes | None:
    if passes <= FEW_PASSES:
        return None
    votes = torch.cat([copy.model.members(x)[:FEW_PASSES].mean(0).argmax(1) for x in copy.batches(tests.images)])
    return Passes(passes=FEW_PASSES, fidelity=float(tests.hits(copy.named(votes)).mean()))
