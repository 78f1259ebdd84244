"""The virtual staining targets."""

import numpy as np
import pytest
import torch
from material import pictures, save

import copyrisk
from copyrisk.papers.single_query.train_stain import train_stain
from copyrisk.progress import silent
from copyrisk.tensors import to_tensor

INPUTS = pictures(3, size=(33, 40), channels=1)
OUTPUTS = [(255 - image) // np.uint8([1, 2, 4]) for image in INPUTS]


@pytest.mark.slow
def test_both_losses_learn_and_differ():
    x, y = (to_tensor((images[0] / 255).astype("float32")) for images in (INPUTS, OUTPUTS))

    def error(adversarial, steps):
        torch.manual_seed(0)
        model, _ = train_stain((INPUTS, OUTPUTS), adversarial, steps, 2, 0.05, silent)
        return float((model.cpu()(x).detach() - y).square().mean())

    plain, adversarial = error(False, 10), error(True, 10)
    assert plain != adversarial and max(plain, adversarial) < 0.6 * error(False, 1)


@pytest.mark.slow
def test_the_command_writes_a_target_that_can_be_audited(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("copyrisk.papers.single_query.networks.pix2pix.LEVELS", 2)  # each level slows the export
    pair, out = (save(tmp_path / "in", INPUTS), save(tmp_path / "out", OUTPUTS)), tmp_path / "stain.onnx"
    assert cli("train-target", "stain-pix2pix", "--pair", *pair, "--steps", 1, "--width", 2, "--out", out).code == 0
    result = copyrisk.audit(out, pictures(3, size=(21, 17), channels=1), steps=1, out=tmp_path / "run")
    assert (result.images.input_channels, result.images.output_channels, result.images.scale) == (1, 3, 1)


@pytest.mark.parametrize(
    ("kind", "options", "complaint"),
    [
        ("stain", {}, "there is no target 'stain'"),
        ("stain-mse", {}, "needs --pair"),
        ("small", {}, "needs --images"),
        ("small", {"pair": (INPUTS, OUTPUTS)}, "--pair does not go with small"),
        ("stain-mse", {"pair": (INPUTS, OUTPUTS), "epochs": 3}, "--epochs does not go with stain-mse"),
        ("stain-mse", {"pair": (INPUTS, OUTPUTS), "width": 0}, "--width must be a positive number"),
        ("stain-mse", {"pair": (INPUTS, pictures(3))}, "both must be of one size"),
    ],
)
def test_bad_input_is_named(tmp_path, kind, options, complaint):
    with pytest.raises(copyrisk.InputError, match=complaint):
        copyrisk.train_target(kind, out=tmp_path / "target.onnx", **options)
