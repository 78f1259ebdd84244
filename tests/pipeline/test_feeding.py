"""The feed from the options to the run's report, and back into a resumed run, a sweep, `explain` and `defend`."""

import json
import re

import numpy as np
import pytest
import torch
from material import Counted, picture, pictures, save
from model_files import onnx_file
from torch.nn import functional as F

import copyrisk
from copyrisk.images.pixels import digest
from copyrisk.pipeline import feeding
from copyrisk.targets.feed import Feed

pytestmark = pytest.mark.slow

BYTES = Feed((0, 255), layout="NCHW", output_range=(0, 255))


@pytest.fixture
def model(tmp_path):
    """It takes and gives 0 to 255, and turns dark grey to black."""
    return onnx_file(tmp_path / "m.onnx", [("Sub", "x dark", "less"), ("Relu", "less", "y")], {"dark": 40})


def darkened(image):
    return image.clip(40) - 40


def copies_it(result):
    image = picture(50)
    return np.abs(copyrisk.load_copy(result)(image).astype(int) - darkened(image)).mean() < 2


def test_feed_is_worked_out_from_the_attacks_images_alone_and_kept(tmp_path, model, monkeypatch):
    seen = []

    def spy(target, images, sheet, work_out=feeding.work_out_feed):
        seen.extend(images)
        work_out(target, seen, sheet)

    monkeypatch.setattr(feeding, "work_out_feed", spy)
    images, options = pictures(8), {"test": pictures(4), "steps": 2, "out": tmp_path / "run"}
    result = copyrisk.audit(model, images, **options)
    assert {digest(np.rint(255 * each).astype(np.uint8)) for each in seen} == set(map(digest, images[4:]))
    assert result.feed == BYTES and copies_it(result)
    assert "worked out" in " ".join(result.warnings) and str(BYTES) in result.report.read_text()

    (result.run / "result.json").unlink()
    assert copyrisk.audit(model, images, **options).feed == BYTES and len(seen) == 4
    with pytest.raises(copyrisk.InputError, match="different feed"):
        copyrisk.audit(model, images, input_range=(0, 1), **options)
    with pytest.raises(copyrisk.InputError, match="in another way"):
        copyrisk.audit(reuse=result, input_range=(0, 1))

    x = torch.from_numpy(images[0]).permute(2, 0, 1)[None] / 255
    for how in ({"run": result}, {"input_range": "0:255"}):
        torch.testing.assert_close(copyrisk.defend(model, "bits:8", **how)(x), (x - 40 / 255).relu())
    with pytest.warns(UserWarning, match="run="):
        copyrisk.defend(model, "bits:8")


def test_doubt_exits_with_2_and_its_options_go_on_in_the_same_folder(tmp_path, cli):
    model = onnx_file(tmp_path / "m.onnx", [("Sqrt", "x", "a"), ("Mul", "x x", "b")], outputs=["a", "b"])
    words = (
        "audit",
        model,
        "--images",
        save(tmp_path / "images", pictures(8)),
        "--steps",
        1,
        "--out",
        tmp_path / "run",
    )
    said = cli(*words)
    assert (said.code, len(said.err.splitlines())) == (2, 1) and (tmp_path / "run/feeds.png").exists()
    options = re.search(r" or (--.*--output b .*)", said.err)[1]
    result = json.loads(cli(*words, *options.split(), "--json").out)
    assert result["feed"]["output"] == "b" and options in result["command"]
    assert not (tmp_path / "run/feeds.png").exists()


def test_function_is_probed_only_once_it_breaks_the_contract():
    sound = Counted(lambda x: x / 2)
    result = copyrisk.audit(sound, pictures(8), steps=1)
    assert len(sound.images) == result.queries + result.evaluation_queries + 1  # One image is asked twice.
    result = copyrisk.audit(lambda x: 255 * (x - 40 / 255).relu(), pictures(8), steps=2)
    assert result.feed == Feed((0, 1), output_range=(0, 255)) and copies_it(result)
    with pytest.raises(copyrisk.InputError, match="add --input-range 0:255"):
        copyrisk.audit(lambda x: x - 40, pictures(8))


def test_description_that_changes_makes_it_another_audit(tmp_path, model):
    config, options = tmp_path / "preprocessor_config.json", {"steps": 1, "out": tmp_path / "run"}
    config.write_text('{"do_rescale": false}')
    assert copyrisk.audit(model, pictures(8), **options).feed.input_range == (0, 255)
    config.write_text('{"do_rescale": true}')
    with pytest.raises(copyrisk.InputError, match="different feed"):
        copyrisk.audit(model, pictures(8), **options)


def test_one_tiny_photograph_aborts_nothing():
    def model(x):
        return (x + F.interpolate(F.avg_pool2d(x, 16), scale_factor=16)) / 2

    tiny = picture(9, (3, 5))
    result = copyrisk.audit(model, [*pictures(4), tiny // 2], test=[tiny, *pictures(3, first=5)], queries=5, steps=1)
    assert (result.queries, result.evaluation_queries) == (5, 4)


def test_explain_and_its_own_audit_share_the_feed(tmp_path, model):
    found = copyrisk.explain(model, pictures(8), probes=2, steps=1, out=tmp_path / "out")
    (run,) = (path.parent for path in found.report.parent.glob("*/result.json"))
    assert copyrisk.load(run).feed == BYTES
    copyrisk.explain(model, pictures(8), probes=2, run=run, out=tmp_path / "again")
    with pytest.raises(copyrisk.InputError, match="in another way"):
        copyrisk.explain(model, pictures(8), probes=2, run=run, input_range="0:1")


def test_sweep_takes_the_feed_as_an_axis(tmp_path, model):
    save(tmp_path / "images", pictures(8))
    lines = ["target = 'm.onnx'", "images = 'images'", "steps = 1", "input_range = [[0, 255], '0:200']"]
    (tmp_path / "grid.toml").write_text("\n".join(lines))
    copyrisk.sweep(tmp_path / "grid.toml", out=tmp_path / "out")
    feeds = [copyrisk.load(path).feed for path in (tmp_path / "out/runs").iterdir()]
    assert sorted(feed.input_range for feed in feeds) == [(0, 200), (0, 255)]
