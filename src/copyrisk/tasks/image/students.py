"""The students that can be asked for by name. To add one, write its file and list it here."""

from collections.abc import Callable
from functools import partial

from torch import nn

from copyrisk.errors import InputError
from copyrisk.papers.single_query.networks.bsrgan import bsrgan
from copyrisk.papers.single_query.networks.deblurgan import deblurgan
from copyrisk.papers.single_query.networks.deblurgan_v2 import deblurgan_v2
from copyrisk.papers.single_query.networks.derain_cyclegan import derain_cyclegan
from copyrisk.papers.single_query.networks.dncnn import DnCNN
from copyrisk.papers.single_query.networks.edsr import EDSR
from copyrisk.papers.single_query.networks.pix2pix import pix2pix
from copyrisk.papers.single_query.networks.restormer import check_installed, restormer
from copyrisk.papers.single_query.networks.scunet import scunet
from copyrisk.papers.single_query.networks.srcnn import SRCNN
from copyrisk.papers.single_query.networks.srgan import srgan
from copyrisk.papers.single_query.networks.swinir import swinir
from copyrisk.papers.single_query.networks.uformer import uformer
from copyrisk.papers.uncertainty.names import SURROGATES, parse_surrogate
from copyrisk.settings import Kind
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.own import in_file

# Each has a `reach`: how many input pixels away an output pixel can look. None imports its library until it is built.
PUBLISHED: dict[str, Callable[[Geometry], nn.Module]] = {
    "dncnn": DnCNN,
    "dncnn-plain": partial(DnCNN, batch_norm=False),
    "srcnn": SRCNN,
    "edsr": EDSR,
    "swinir": swinir,
    "srgan": srgan,
    "bsrgan": bsrgan,
    "scunet": scunet,
    "uformer": uformer,
    "restormer": restormer,
    "deblurgan": deblurgan,
    "deblurgan-v2": deblurgan_v2,
    "derain-cyclegan": derain_cyclegan,
    "pix2pix": pix2pix,
}

DESCRIPTIONS = {
    "unet": "a linear filter plus a small pretrained network (the fast recipe's own)",
    "dncnn": "DnCNN, 17 layers with batch norm",
    "dncnn-plain": "DnCNN without batch norm",
    "srcnn": "SRCNN 9-5-5",
    "edsr": "EDSR baseline, 16 blocks",
    "swinir": "SwinIR, middle size",
    "srgan": "SRGAN's generator, SRResNet",
    "bsrgan": "BSRGAN's generator, 23 dense blocks",
    "scunet": "SCUNet",
    "uformer": "Uformer-B",
    "restormer": "Restormer (needs copyrisk[restormer], whose licence bars commercial use)",
    "deblurgan": "DeblurGAN's generator",
    "deblurgan-v2": "DeblurGAN-v2's generator, on Inception-ResNet-v2",
    "derain-cyclegan": "DerainCycleGAN's rain detector and generator",
    "pix2pix": "pix2pix's U-Net",
    "same": "the target's architecture, freshly initialised (checkpoints and modules)",
    "file.py:name": "your own network: a module, or a class or function that makes one",
}

FOR_CLASSIFIERS = {"random": "classifiers: the fast recipe with random queries"} | {
    name: f"classifiers, --recipe paper: {text}" for name, text in SURROGATES.items()
}


def student_kind(name: str | None) -> Kind | None:
    if name is None:
        return None
    classifies = name == "random" or name.partition(":")[0] in SURROGATES
    return "classifier" if classifies and not in_file(name) else "image"


def check_kind(name: str | None, kind: Kind) -> None:
    if student_kind(name) not in (None, kind):
        model = "a classifier" if kind == "classifier" else "an image-to-image model"
        raise InputError(f"the student {name!r} cannot copy {model}: see `copyrisk list students`")


def check_student(name: str | None, recipe: str, has_module: bool) -> None:
    if student_kind(name) == "classifier":
        if recipe != (own := "fast" if name == "random" else "paper"):
            raise InputError(f"the student {name!r} belongs to --recipe {own}")
        if own == "paper":
            parse_surrogate(name)
    elif name is not None and name.endswith(".py"):
        raise InputError(f"name the student's module or factory too, as in {name}:Network")
    elif name is not None and name not in DESCRIPTIONS and not in_file(name):
        raise InputError(f"there is no student {name!r}: choose from {', '.join(DESCRIPTIONS | FOR_CLASSIFIERS)}")
    if name == "unet" and recipe == "paper":
        raise InputError("the student 'unet' belongs to --recipe fast")
    if name == "restormer":
        check_installed()
    if name == "same" and not has_module:
        raise InputError("--student same needs a target that is a checkpoint or a PyTorch module")
