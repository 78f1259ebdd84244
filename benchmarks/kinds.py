"""Masks, maps and embeddings: `python benchmarks/kinds.py DATA [ROW ...]`.

`DATA` holds `published/` and `images/`. Each model is audited as its file, with the options that its publisher's sample
implies. The figure is then worked out again from `apply`'s files and the answers of that sample, in `reference.py`.
"""

import argparse
import runpy
import socket
import string
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import tifffile
import torch
import uvicorn
from common import header, row, timed_command
from fastapi import FastAPI, Request, Response
from PIL import Image, ImageDraw
from rows import audit
from sklearn.metrics import jaccard_score
from torchvision.transforms.functional import to_pil_image, to_tensor

from copyrisk.images.pixels import Range, Ranges, with_channels
from copyrisk.images.read import read_pages

SECONDS = 120
UPYDNET = """
import runpy
model = runpy.run_path({reference!r})["upydnet"]
"""


@dataclass(frozen=True)
class Row:
    """`queries` and `tests` are patterns for files. With `crop`, the images are random crops of those.

    A crop's height is that share of its photograph's, from the first to the second number.
    """

    target: str
    options: str
    size: tuple[int, int] | None
    queries: tuple[str, int] = ("coco/pool/*", 128)
    tests: tuple[str, int] = ("coco/test/*", 128)
    crop: tuple[float, float] | None = None
    floor: float | str = "–"
    goal: float | str = "–"
    grey: bool = False
    text: bool = False  # whether words are written over the photographs


ROWS = {
    "deeplabv3": Row("deeplabv3.onnx", "--input-range -1:1", (257, 257), floor=0.17, goal=0.40),
    "reid": Row(
        "reid.onnx",
        "--input-range 0:255 --channel-order bgr",
        (256, 128),
        ("coco/pool/*", 1000),
        crop=(0.4, 1),
        floor=0.54,
        goal=0.70,
    ),
    "nuclei": Row("nuclei.onnx", "", (512, 512), ("nuclei/[fs]*", 32), ("nuclei/[ht]*", 8), (0.6, 1), grey=True),
    "ldc": Row(
        "ldc.onnx",
        "--input-range 0:255 --output -1 --output-range logits --kind map",
        (360, 640),
        ("coco/pool/*", 64),
        ("coco/test/*", 16),
    ),
    "ppocr_det": Row(
        "ppocr_det.onnx",
        "--mean 0.406,0.456,0.485 --std 0.225,0.224,0.229 --channel-order bgr --kind mask",
        (320, 320),
        text=True,
    ),
    "upydnet": Row("upydnet.py:model", "--kind map", (48, 48)),
    "dinov2": Row("hf:facebook/dinov2-small", "", None, ("coco/pool/*", 64), ("coco/test/*", 64)),
}


def write_images(data, spec, part, folder, rng):
    pattern, count = part
    files = sorted((data / "images").glob(pattern))
    folder.mkdir()
    for index in range(count):
        pixels = read_pages(files[index % len(files)])[0]
        pixels = Range().from_unit(Ranges().to_unit(with_channels(pixels, 1 if spec.grey else 3, pattern)))
        image, box = Image.fromarray(pixels.squeeze()), None
        if spec.crop:
            height = min(image.height * rng.uniform(*spec.crop), image.width * spec.size[0] / spec.size[1])
            width = height * spec.size[1] / spec.size[0]
            left, top = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
            box = left, top, left + width, top + height
        image = image.resize(spec.size[::-1], Image.Resampling.BILINEAR, box) if spec.size else image
        for _ in range(rng.integers(1, 6) if spec.text else 0):
            word = "".join(rng.choice(list(string.ascii_letters), rng.integers(3, 12)))
            place, colour = tuple(rng.uniform(0, 0.85, 2) * image.size), tuple(rng.choice([0, 255], 3).tolist())
            ImageDraw.Draw(image).text(place, word, colour, font_size=int(rng.integers(12, 40)))
        image.save(folder / f"{index:04}.png", compress_level=1)
    return folder


def outsiders_figure(kind, reference, tests, applied):
    files = sorted(tests.iterdir())
    images = (torch.tensor(np.array(Image.open(file).convert("RGB"))).permute(2, 0, 1)[None] / 255 for file in files)
    truths = np.concatenate([reference(x).numpy() for x in images])
    if kind == "embedding":
        ours, theirs = np.load(applied / "embeddings.npy") - truths.mean(0), truths - truths.mean(0)
        return np.mean((ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1))
    if kind == "map":
        maps = [tifffile.imread(applied / f"{file.stem}.tif").ravel() for file in files]
        each = [np.corrcoef(one, truth.ravel())[0, 1] ** 2 for one, truth in zip(maps, truths, strict=True)]
        return np.average(each, weights=truths.var((1, 2, 3)))
    masks = np.stack([np.array(Image.open(applied / file.name)) for file in files])
    truths, masks = (truths[:, 0] > 0.5, masks >= 128) if truths.shape[1] == 1 else (truths.argmax(1), masks)
    return jaccard_score(truths.ravel(), masks.ravel(), labels=np.unique(truths), average="macro")


def measure(name, data, work, effort, check):
    spec, rng, reference = ROWS[name], np.random.default_rng(0), data / "published/reference.py"
    pool, tests = (write_images(data, spec, getattr(spec, part), work / part, rng) for part in ("queries", "tests"))
    (work / "upydnet.py").write_text(UPYDNET.format(reference=str(reference)))
    target = (
        spec.target if ":" in spec.target[:3] else (work if ".py" in spec.target else data / "published") / spec.target
    )
    words = "--images", pool, "--test", tests, "--queries", spec.queries[1], *effort, *spec.options.split()
    result, timed = audit(target, *words, "--out", work / "run")
    outsiders = "–"
    if check and (answer := runpy.run_path(str(reference)).get(name)):
        timed_command("apply", work / "run", tests, "--out", work / "applied")
        outsiders = f"{outsiders_figure(result['kind'], answer, tests, work / 'applied'):.3f}"
    show(name, spec, result, timed, outsiders)


def show(name, spec, result, timed, outsiders):
    figures = (f"{result[figure]['value']:.3f}" for figure in ("baseline", "fidelity"))
    beside = ", ".join(f"{key} {one['copied']:.2f}" for key, one in result["details"]["beside"].items())
    curve = ", ".join(f"{point['queries']}: {point['value']:.2f}" for point in result["curve"])
    other = timed.seconds - timed.waiting - result["seconds"]
    row(
        name,
        result["kind"],
        spec.floor,
        spec.goal,
        *figures,
        outsiders,
        result["verdict"],
        beside,
        curve,
        result["seconds"],
        other,
        timed.gigabytes,
    )


@contextmanager
def remover(data):
    """The URL of a FastAPI app that answers with RGBA cut-outs of whatever DeepLabV3 finds."""
    app, model = FastAPI(), runpy.run_path(str(data / "published/reference.py"))["deeplabv3"]

    @app.post("/")
    async def cut_out(request: Request):
        image, file = Image.open(BytesIO(await request.body())).convert("RGB"), BytesIO()
        background = model(to_tensor(image.resize((257, 257)))[None])[0, :1]
        image.putalpha(to_pil_image(1 - background).resize(image.size))
        image.save(file, "PNG", compress_level=1)
        return Response(file.getvalue(), media_type="image/png")

    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        (thread := threading.Thread(target=server.run, args=([listening],), daemon=True)).start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}/"
        server.should_exit = True
        thread.join()


def measure_remover(data, work):
    """With no options, on photographs that are enlarged to six megapixels."""
    spec = Row("", "", (2000, 3000))
    images = write_images(data, spec, ("coco/pool/*", 64), work / "photos", None)
    with remover(data) as url:
        result, timed = audit(url, "--images", images, "--out", work / "run")
    show("remover", spec, result, timed, "–")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=[*ROWS, "remover"], help=f"any of {', '.join(ROWS)}, remover")
    parser.add_argument("--seconds", type=float, default=SECONDS)
    parser.add_argument("--no-check", action="store_true", help="leave out the figure from apply's files")
    parser.add_argument("--keep", type=Path, help="a new folder for the runs, which are otherwise deleted")
    arguments = parser.parse_args()
    figures = "Floor", "Goal", "No query", "Result", "From apply's files", "Verdict", "Beside it", "By queries"
    header("Row", "Kind", *figures, "Fit, s", "All else, s", "Peak GB")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.rows:
            (work := (arguments.keep or Path(scratch)) / name).mkdir(parents=True)
            if name == "remover":
                measure_remover(arguments.data, work)
                continue
            measure(name, arguments.data.resolve(), work, ("--seconds", arguments.seconds), not arguments.no_check)
