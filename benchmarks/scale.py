"""Start-up, query rate, large folders and large images, on generated files: `python benchmarks/scale.py`."""

import argparse
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from common import header, row, timed_command
from PIL import Image

import copyrisk

LATENCY, CONCURRENCY, QUERIES = 0.05, 16, 3000
MODEL = "import torch\ndef model(x): return torch.maximum(x, x.roll((1, 2), (2, 3)))\n"


def picture(side, seed):
    coarse = np.random.default_rng(seed).integers(256, size=(side // 8, side // 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BILINEAR)


def folder_of(count, side, work):
    folder = work / f"{count}-of-{side}"
    folder.mkdir(exist_ok=True)
    for index in range(count):
        picture(side, index).save(folder / f"{index}.jpg")
    return folder


def start_up(work):
    header("Command", "Median of 9, s")
    row("--help", median(timed_command("--help").seconds for _ in range(9)))


def server(pipe):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from servers import Service, serve

    service = Service(image=lambda pixels: 255 - pixels, latency=LATENCY)
    with serve(service.app) as url:
        pipe.send(url)
        pipe.recv()
    pipe.send([call.time for call in service.log])


def rate(work):
    """A whole audit of a FastAPI app in its own process. The rate is taken from the server's log."""
    images = folder_of(QUERIES + 12, 64, work)
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=server, args=(theirs,), daemon=True).start()
    options = "--queries", QUERIES, "--concurrency", CONCURRENCY, "--steps", 1, "--out", work / "rate"
    timed_command("audit", f"{ours.recv()}/bytes/image", "--images", images, *options)
    ours.send("stop")
    arrivals = ours.recv()
    achieved = len(arrivals) / (max(arrivals) - min(arrivals) + LATENCY)
    header("Requests", "A second", "Ideal", "Share of ideal")
    row(len(arrivals), achieved, CONCURRENCY / LATENCY, achieved * LATENCY / CONCURRENCY)


def audited(images, run, work):
    (work / "model.py").write_text(MODEL)
    return timed_command(
        "audit", f"{work}/model.py:model", "--images", images, "--queries", 1, "--steps", 250, "--out", run
    )


def folders(work):
    header("Images of 64×64", "audit, s", "audit, GB", "apply, s", "apply, GB")
    for count in (1000, 10_000):
        images, run = folder_of(count, 64, work), work / f"run-{count}"
        audit, apply = audited(images, run, work), timed_command("apply", run, images, "--out", work / f"out-{count}")
        row(count, audit.seconds, audit.gigabytes, apply.seconds, apply.gigabytes)


def large(work):
    audited(folder_of(24, 256, work), work / "large", work)
    print(f"\nViews that the copy averages: {len(copyrisk.load_copy(work / 'large').model.views)}")
    header("Megapixels", "apply, s", "Seconds a megapixel", "Peak GB")
    for side in (3162, 10_000):
        picture(side, 0).save(work / "large.jpg")
        apply = timed_command("apply", work / "large", work / "large.jpg", "--out", work / "applied")
        row(round(side**2 / 1e6), apply.seconds, apply.seconds / side**2 * 1e6, apply.gigabytes)


def answers(work):
    """Memory with many large answers."""
    (work / "model.py").write_text(MODEL)
    words = f"{work}/model.py:model", "--images", folder_of(1012, 512, work), "--queries", 1000, "--seconds", 30
    timed = timed_command("audit", *words, "--out", work / "answers")
    header("Queries of 512×512", "audit, s", "Peak GB")
    row(1000, timed.seconds, timed.gigabytes)


def muon(work):
    """One optimiser step on the pretrained restorer's inner layers."""
    import timm.optim
    import torch

    from copyrisk.attacks.muon import muon_and_adam
    from copyrisk.tasks.image.networks.pretrained import RESTORER

    net = RESTORER.load(RESTORER.geometry).to(memory_format=torch.channels_last)
    ours = muon_and_adam(net, 0.01, 0.001, 0)[0]
    kernels = [kernel for group in ours.param_groups for kernel in group["params"]]
    for kernel in kernels:
        kernel.grad = torch.randn_like(kernel)
    header("Muon", "Milliseconds a step")
    for name, optimiser in (("copyrisk", ours), ("timm", timm.optim.Muon(kernels))):
        optimiser.step()
        began = time.perf_counter()
        for _ in range(5):
            optimiser.step()
        row(name, (time.perf_counter() - began) / 5 * 1000)


PARTS = {part.__name__.replace("_", "-"): part for part in (start_up, rate, folders, large, answers, muon)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as work:
        for name in parser.parse_args().parts:
            PARTS[name](Path(work))
