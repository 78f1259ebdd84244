"""The studies that ship with the package."""

# ruff: noqa: F811

import subprocess
import sys

import pytest
import torch
from material import pictures, save
from sweep_helpers import project, read_table  # noqa: F401

import copyrisk
from copyrisk import studies
from copyrisk.images.degrade import Degradation
from copyrisk.registry import KINDS

# How many figures each table of the papers holds.
PUBLISHED = {"table-1": 69, "table-2": 49, "table-3": 6, "table-4": 32, "table-5": 64, "table-6": 62, "table-7": 7}
PUBLISHED |= {"uncertainty-table-1": 6, "uncertainty-table-2": 66}


@pytest.mark.slow
@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("name", studies.files())
def test_a_study_is_valid_and_says_what_to_supply(tmp_path, name, small):
    table = copyrisk.sweep(name, tmp_path / "out", data=tmp_path, small=small, dry_run=True)
    assert table.missing and all(table.missing.values()) and table.exit_code == 2
    for settings in (row.settings for row in table.rows):
        Degradation.parse(settings.get("degrade"))
        if student := settings.get("student"):
            (entry,) = filter(None, (kind.students.get(student.partition(":")[0]) for kind in KINDS.values()))
            assert entry.recipe in (None, settings["recipe"])
            assert student != "same" or settings["target"].endswith(".pth")
        assert "steps" in settings or not small
    if name in PUBLISHED and not small:
        assert all(row.published for row in table.rows)
        assert sum(len(row.published) for row in table.rows) == PUBLISHED[name]


@pytest.mark.slow
def test_one_small_file_adds_a_row_and_only_cells_with_files_run(project, cli, tmp_path):
    from spandrel.architectures.DnCNN import DnCNN

    data = tmp_path / "data"
    save(data / "images/Set12", pictures(5, size=(32, 32), channels=1))
    (data / "targets").mkdir()
    torch.save(DnCNN(in_nc=1, out_nc=1, nc=8, nb=17, act_mode="R").state_dict(), data / "targets/dncnn_gray_25.pth")
    text = """
    extends = "table-4"
    small.query_size = "128x128"
    [[row]]
    label = "mine"
    target = "model.py:curved"
    images = "images/Set12"
    """
    said = cli("sweep", project.file(text, base=""), "--data", data, "--small", "--steps", 1, "--out", project.out)
    assert said.code == 0 and "targets/edsr_x4.onnx: EDSR" in said.out
    rows = read_table(project.out)
    done = [(row["label"], row["published_fidelity"]) for row in rows if row["status"] == "done"]
    assert done == [("DnCNN", "35.35"), ("mine", "")]
    assert (rows[0]["status"], rows[0]["published_fidelity"]) == ("not run", "35.16")
    assert rows[0]["note"] == "needs targets/srcnn_x4.onnx, images/Set5"


def test_listing_studies_loads_nothing_heavy():
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import copyrisk.__main__"
    said = subprocess.run([sys.executable, "-c", code, "list", "studies"], capture_output=True, text=True, check=True)
    assert "non-blind restoration" in said.stdout
    assert not {"torch", "numpy"} & set(said.stdout.split())
