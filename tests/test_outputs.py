"""No command replaces a file of the user's own."""

import shutil

import pytest
import torch
from material import ROOT, picture, pictures, save

import copyrisk
from copyrisk import InputError
from copyrisk.networks.onnx_graph import export_onnx

IMAGE_RUN, CLASSIFIER_RUN = (ROOT / f"tests/stored_runs/format-1-{kind}" for kind in ("image", "classifier"))
TWO = pictures(2, size=(16, 16))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda out, **options: copyrisk.apply(IMAGE_RUN, out.parent / "in", out, **options), "1.png"),
        (lambda out, **options: copyrisk.apply(CLASSIFIER_RUN, TWO, out, **options), "labels.csv"),
        (lambda out, **options: copyrisk.answers(CLASSIFIER_RUN, out, **options), "test/answers.csv"),
        pytest.param(
            lambda out, **options: copyrisk.export(CLASSIFIER_RUN, out / "copy.onnx", **options),
            "copy.onnx",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_only_a_file_that_copyrisk_wrote_is_replaced_unasked(tmp_path, write, name):
    out, mine = tmp_path / "out", tmp_path / "out" / name
    save(tmp_path / "in", TWO)
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        write(out)
    assert [path.read_text() for path in out.rglob("*") if path.is_file()] == ["mine"]

    write(out, overwrite=True)
    assert mine.read_bytes() != b"mine"
    write(out)
    mine.write_text("edited")
    with pytest.raises(InputError, match="--overwrite"):
        write(out)
    assert mine.read_text() == "edited"


@pytest.mark.slow
def test_export_never_replaces_the_audited_model(tmp_path):
    path = tmp_path / "model.onnx"
    export_onnx(torch.nn.AvgPool2d(3, 1, 1), torch.rand(2, 3, 16, 16), path)
    before = path.read_bytes()
    result = copyrisk.audit(path, pictures(8, size=(16, 16)), steps=1, out=tmp_path / "run")
    for destination in (path, shutil.copy(path, tmp_path / "moved.onnx")):
        with pytest.raises(InputError, match="the model that was audited"):
            copyrisk.export(result, destination, overwrite=True)
    assert path.read_bytes() == before


def test_apply_never_replaces_an_input(tmp_path):
    folder = save(tmp_path, [picture(0)])
    with pytest.raises(InputError, match="would replace an input"):
        copyrisk.apply(IMAGE_RUN, folder, folder, overwrite=True)
