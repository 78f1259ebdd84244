"""Each kind's figure, as an outsider would work it out from `apply`'s files."""

import csv
import re

import numpy as np
import tifffile
import torch
from PIL import Image
from rules import SIZE
from sklearn.metrics import f1_score, jaccard_score, r2_score
from torch.nn import functional as F


def number_of(path):
    return int(re.search(r"\d+", path.stem)[0])


def table_in(path):
    with path.open(newline="") as file:
        return np.array([row[1:] for row in csv.reader(file)][1:], float)


def outsiders_figure(kind, truth, folder):
    if kind == "mask":
        masks = np.stack([Image.open(path) for path in sorted(folder.iterdir(), key=number_of)])
        return jaccard_score(
            truth.numpy().ravel(), (masks >= 128 if truth.ndim == 4 else masks).ravel(), average="macro"
        )
    if kind == "map":
        truths = F.interpolate(truth, SIZE, mode="bilinear").flatten(1).numpy()
        maps = [tifffile.imread(path).ravel() for path in sorted(folder.iterdir(), key=number_of)]
        fitted = [np.polyval(np.polyfit(one, own, 1), one) for one, own in zip(maps, truths, strict=True)]
        return 1 - np.square(truths - fitted).mean() / truths.var(1).mean()
    if kind == "embedding":
        vectors = torch.from_numpy(np.load(folder / "embeddings.npy"))
        return float(F.cosine_similarity(vectors - truth.mean(0), truth - truth.mean(0)).mean())
    if kind == "multi-label":
        return f1_score(truth > 0.5, table_in(folder / "tags.csv") > 0.5, average="micro")
    return r2_score(truth, table_in(folder / "numbers.csv"))
