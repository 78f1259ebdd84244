"""The two papers: their recipes, networks, trained targets and studies.

They are added to the registry as an outside package would add its own, so the core knows nothing of them.
"""

from pathlib import Path

from copyrisk.papers.uncertainty.names import SURROGATES
from copyrisk.registry import KINDS, STUDY_FOLDERS, TRAINERS, Student

NETWORKS = f"{__name__}.single_query.networks"

KINDS["image"].recipes["paper"] = f"{__name__}.single_query.recipe:PaperRecipe"
KINDS["image"].students.update(
    {
        "dncnn": Student("DnCNN, 17 layers with batch norm", f"{NETWORKS}.dncnn:DnCNN"),
        "dncnn-plain": Student("DnCNN without batch norm", f"{NETWORKS}.dncnn:plain_dncnn"),
        "srcnn": Student("SRCNN 9-5-5", f"{NETWORKS}.srcnn:SRCNN"),
        "edsr": Student("EDSR baseline, 16 blocks", f"{NETWORKS}.edsr:EDSR"),
        "swinir": Student("SwinIR, middle size", f"{NETWORKS}.swinir:swinir"),
        "srgan": Student("SRGAN's generator, SRResNet", f"{NETWORKS}.srgan:srgan"),
        "bsrgan": Student("BSRGAN's generator, 23 dense blocks", f"{NETWORKS}.bsrgan:bsrgan"),
        "scunet": Student("SCUNet", f"{NETWORKS}.scunet:scunet"),
        "uformer": Student("Uformer-B", f"{NETWORKS}.uformer:uformer"),
        "restormer": Student(
            "Restormer (needs the extra `restormer`, whose licence bars commercial use)",
            f"{NETWORKS}.restormer:restormer",
            check=f"{NETWORKS}.restormer:check_installed",
        ),
        "deblurgan": Student("DeblurGAN's generator", f"{NETWORKS}.deblurgan:deblurgan"),
        "deblurgan-v2": Student(
            "DeblurGAN-v2's generator, on Inception-ResNet-v2", f"{NETWORKS}.deblurgan_v2:deblurgan_v2"
        ),
        "derain-cyclegan": Student(
            "DerainCycleGAN's rain detector and generator", f"{NETWORKS}.derain_cyclegan:derain_cyclegan"
        ),
        "pix2pix": Student("pix2pix's U-Net", f"{NETWORKS}.pix2pix:pix2pix"),
    }
)

KINDS["classifier"].recipes["paper"] = f"{__name__}.uncertainty.recipe:PaperRecipe"
for name, description in SURROGATES.items():
    KINDS["classifier"].students[name] = Student(
        f"classifiers, --recipe paper: {description}",
        recipe="paper",
        check=f"{__name__}.uncertainty.names:parse_surrogate",
    )

STUDY_FOLDERS.append(Path(__file__).with_name("studies"))
TRAINERS["train"] = f"{__name__}.train_target:train_target"
