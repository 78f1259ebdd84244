"""The `train-target` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import copyrisk
from copyrisk.cli.app import DeviceName, Overwrite, about, app
from copyrisk.cli.output import progress_display, say


@app.command()
def train_target(
    kind: Annotated[str, Argument(help="A classifier: small, medium or large. Staining: stain-mse or stain-pix2pix.")],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    images: Annotated[Path | None, about("Classifiers: images with true labels.", "PATH")] = None,
    epochs: Annotated[int | None, about("Classifiers. The default is 30.", "N")] = None,
    backbone: Annotated[str | None, about("For large: a timm backbone other than ResNet-152.", "NAME")] = None,
    pair: Annotated[tuple[Path, Path] | None, about("Staining: two files or two folders.", "IN OUT")] = None,
    steps: Annotated[int | None, about("Staining. The default is 2000.", "N")] = None,
    width: Annotated[int | None, about("Staining: channels of the first layer. The default is 64.", "W")] = None,
    rate: Annotated[
        float | None, about("Adam's first. The default is 1e-3; large 1e-5; staining 0.016/W.", "X")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1)] = 0,
    overwrite: Overwrite = False,
    device: DeviceName = None,
) -> None:
    """Train a model like one of the papers' targets, to audit it afterwards."""
    with progress_display() as progress:
        copyrisk.train_target(
            kind,
            images,
            out,
            epochs=epochs,
            backbone=backbone,
            pair=pair,
            steps=steps,
            width=width,
            rate=rate,
            seed=seed,
            overwrite=overwrite,
            device=device,
            progress=progress,
        )
    say(f"Wrote {out}")
