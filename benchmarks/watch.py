"""`watch` beside PRADA's test, on the same traffic: `python benchmarks/watch.py DATA [ROW ...]`.

Each client sends 100 pictures. In `cifar10`, the usual pictures are 2,000 of CIFAR-10's pool, and clients draw from its
other pictures. In `photos`, the usual ones are 1,000 crops of coco/pool, and clients send crops of coco/test. A narrow
client sends one class, or the crops of a tenth of the photographs that are nearest in colour to a random one.
`scale` times logs of 100,000 and 1,000,000 lines.

PRADA (https://arxiv.org/abs/1805.02628) flags a client if the distances from each query to its earlier ones of the same
class are not normal by Shapiro and Wilk's statistic. Its limit is set so that it flags 1 % of these honest clients.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import header, row, timed_command
from PIL import Image
from scipy.stats import shapiro

import copyrisk
from copyrisk.runtime import onnx_session

REQUESTS, HONEST, ATTACKERS, OFFERED = 100, 150, 40, 600


def crops(files, count, side, rng):
    """In the files' order."""
    found = []
    for file, share in zip(files, np.array_split(range(count), len(files)), strict=True):
        image = Image.open(file).convert("RGB")
        for _ in share:
            size = min(image.size) * rng.uniform(0.4, 1)
            left, top = (rng.uniform(0, length - size) for length in image.size)
            found.append(
                np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, (left, top, left + size, top + size)))
            )
    return np.stack(found)


def cifar10(data, work, rng):
    subprocess.run([sys.executable, data / "cifar10/unpack.py", work], check=True)
    pool = np.load(work / "pool.npz")
    order = rng.permutation(len(pool["images"]))
    usual, honest, labels = (
        pool["images"][order[:2000]],
        pool["images"][order[2000:6000]],
        pool["labels"][order[2000:6000]],
    )
    return usual, honest, lambda: np.flatnonzero(labels == rng.integers(10))


def photos(data, work, rng):
    usual, honest = (
        crops(sorted((data / "images/coco" / part).iterdir()), count, 64, rng)
        for part, count in (("pool", 1024), ("test", 2048))
    )
    colours = honest.reshape(128, -1, 3).mean(1)

    def taste():
        nearest = np.argsort(np.linalg.norm(colours - rng.choice(colours), axis=1))[:13]
        return np.flatnonzero(np.isin(np.arange(len(honest)) // 16, nearest))

    return usual, honest, taste


def attacks(data, honest, rng):
    """The pictures that each kind of attacker draws from."""
    side = honest.shape[1]
    digits = np.frombuffer(
        gzip.decompress((data / "images/mnist/t10k-images-idx3-ubyte.gz").read_bytes())[16:], np.uint8
    )
    one, other = (honest[rng.choice(len(honest), OFFERED)] for _ in range(2))
    shares = rng.uniform(0.25, 0.75, (OFFERED, 1, 1, 1))
    return {
        "noise": rng.integers(0, 256, (OFFERED, side, side, 3), np.uint8),
        "blends": np.uint8(one * shares + other * (1 - shares)),
        "digits": np.stack(
            [Image.fromarray(one).convert("RGB").resize((side, side)) for one in digits.reshape(-1, 28, 28)[:OFFERED]]
        ),
        "dark photographs": crops(sorted((data / "images/lowlight").iterdir()), OFFERED, side, rng),
        "grey photographs": crops(sorted((data / "images/Set12").iterdir()), OFFERED, side, rng),
        "other photographs": crops(sorted((data / "images/BSD100").iterdir()), OFFERED, side, rng),
    }


def prada(pictures, labels):
    kept, least, distances = defaultdict(list), defaultdict(list), []
    for picture, label in zip(pictures.reshape(len(pictures), -1) / 255, labels, strict=True):
        if kept[label]:
            distances.append(distance := np.linalg.norm(np.array(kept[label]) - picture, axis=1).min())
            if least[label] and distance <= np.mean(least[label]) - np.std(least[label]):
                continue
            least[label].append(distance)
        kept[label].append(picture)
    distances = np.array(distances)
    return shapiro(distances[np.abs(distances - distances.mean()) <= 3 * distances.std()]).statistic


def detection(name, data, work, seed):
    rng = np.random.default_rng(seed)
    usual, honest, taste = {"cifar10": cifar10, "photos": photos}[name](data, work, rng)
    offered, session = (
        {"honest": honest, **attacks(data, honest, rng)},
        onnx_session(data / "targets/cifar10_small.onnx"),
    )
    labels, clients = {}, {}
    for kind, pictures in offered.items():
        (work / kind).mkdir()
        for index, picture in enumerate(pictures):
            Image.fromarray(picture).save(work / kind / f"{index}.png", compress_level=1)
        small = np.stack([Image.fromarray(one).resize((32, 32)) for one in pictures]).transpose(0, 3, 1, 2)
        labels[kind] = session.run(None, {"input": np.float32(small / 255)})[0].argmax(1)
        for number in range(HONEST if kind == "honest" else ATTACKERS):
            clients[f"{kind}/{number}"] = kind, rng.choice(len(pictures), REQUESTS, replace=False)
    clients |= {
        f"narrow/{number}": ("honest", rng.choice(taste(), REQUESTS, replace=False)) for number in range(HONEST)
    }
    lines = (
        {"time": 0, "client": client, "image": f"{kind}/{index}.png"}
        for client, (kind, sent) in clients.items()
        for index in sent
    )
    (work / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))

    flagged = {one.client: one.flagged for one in copyrisk.watch(work / "log.jsonl", usual, out=work / "out").clients}
    normality = {client: prada(offered[kind][sent], labels[kind][sent]) for client, (kind, sent) in clients.items()}
    limit = np.quantile([value for client, value in normality.items() if clients[client][0] == "honest"], 0.01)
    for group in ("honest", "narrow", *list(offered)[1:]):
        own = [client for client in clients if client.startswith(group)]
        shares = np.mean([(flagged[client], normality[client] < limit) for client in own], axis=0)
        row(name, group, len(own), *(f"{share:.1%}" for share in shares))


def scale(data, work):
    """Every line names a picture of its own. All but ten clients send too few to be judged, or name no real file."""
    header("Lines", "Clients", "Seconds", "Peak GB")
    for lines in (100_000, 1_000_000):
        with (work / "log.csv").open("w") as file:
            print("time,client,image", file=file)
            for line in range(lines):
                client = line % (lines // 10) if line % 2 else line % 20
                time = f"2027-01-04T10:{line // 60 % 60:02}:{line % 60:02}Z"
                print(f"{time},client {client},uploads/{line}.png", file=file)
        timed = timed_command(
            "watch", work / "log.csv", "--images", data / "images/coco/pool", "--out", work / "out", "--json"
        )
        row(f"{lines:,}", f"{len(json.loads(timed.output)['clients']):,}", timed.seconds, timed.gigabytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=["cifar10", "photos", "scale"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    header("Usual pictures", "Clients send", "Clients", "Flagged by watch", "By PRADA")
    for name in arguments.rows:
        with tempfile.TemporaryDirectory() as work:
            scale(arguments.data, Path(work)) if name == "scale" else detection(
                name, arguments.data, Path(work), arguments.seed
            )
