"""Image defences, and their comparison in an audit."""

import pickle
import runpy
from io import BytesIO

import numpy as np
import pytest
import torch
from browser import needs_browser, opened
from hypothesis import given, settings
from hypothesis import strategies as st
from material import ROOT, Counted, curved, lopsided, picture, pictures, save
from PIL import Image
from servers import serve

import copyrisk
from copyrisk.defences.base import Chance
from copyrisk.defences.catalogue import DEFENCES, parse
from copyrisk.tasks.image import defended as comparison
from copyrisk.tasks.image.quality import psnr
from copyrisk.tensors import to_array, to_tensor

IMAGES, TESTS = pictures(3), pictures(4, first=100)
KEY = "a-key-that-no-file-may-hold"


def unit(seed, **options):
    return picture(seed, **options).astype(np.float32) / 255


def served(spec, answer, query=None, key=b"key", seed=0):
    return parse(spec, "image")(answer if query is None else query, answer, Chance(key, np.random.default_rng(seed)))


def audit(model, out, **options):
    return copyrisk.audit(model, IMAGES, test=TESTS, out=out, **{"steps": 3} | options)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(list(DEFENCES["image"])), st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 2, 3, 6]))
def test_any_answer_keeps_its_shape_and_is_left_as_it_was(name, height, width, channels):
    answer = unit(0, size=(height, width), channels=channels)
    before, result = answer.copy(), served(name, answer)
    assert (result.shape, result.dtype, np.isfinite(result).all()) == (answer.shape, np.float32, True)
    np.testing.assert_array_equal(answer, before)


def test_jpeg_is_what_pillow_would_serve():
    file = BytesIO()
    Image.fromarray(picture(0)).save(file, "JPEG", quality=40)
    assert psnr(served("jpeg:40", unit(0)), np.asarray(Image.open(file)) / 255) > 55


def test_bits_noise_and_resolution_do_what_they_say():
    answer = unit(0)
    assert len(np.unique(served("bits:2", answer))) == 4
    assert 255 * (served("noise:4", answer) - answer).std() == pytest.approx(4, rel=0.03)
    stripes = np.tile(np.float32([0, 1]), (32, 16))[..., None]
    assert served("resolution:2", stripes)[:, 6:-6] == pytest.approx(0.5, abs=0.01)


def test_keyed_change_follows_key_and_query_alone():
    answer = unit(0)
    first = served("keyed:2.5", answer)
    assert psnr(first, answer) == pytest.approx(40.17, abs=0.05)
    np.testing.assert_array_equal(first, served("keyed:2.5", answer, seed=1))
    for other in (served("keyed", answer, key=b"other"), served("keyed", answer, query=unit(1))):
        assert psnr(first, other) < 42


def test_watermark_keeps_to_its_place_size_and_mask(tmp_path):
    Image.new("RGBA", (20, 10), (255, 0, 0, 255)).save(tmp_path / "a, b.png")
    spec = f"watermark:logo={tmp_path}/a, b.png,place=top-left,size=0.08,opacity=0.5"
    marked = served(spec, np.zeros((100, 200, 3), np.float32))
    mask = parse(spec, "image").mask(100, 200)
    np.testing.assert_array_equal(mask, marked.any(2))
    assert mask.mean() == pytest.approx(0.08, rel=0.05) and mask[:50, :100].sum() == mask.sum()
    assert marked[mask] == pytest.approx(np.tile([0.5, 0, 0], (mask.sum(), 1)))
    tiled = parse("watermark:Acme,tiles=2", "image").mask(100, 200)
    assert tiled.any() and (tiled[:50, :100] == tiled[50:, 100:]).all()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("jpg:75", "no defence 'jpg'"),
        ("jpeg:0", "cannot take that quality"),
        ("noise:nan", "cannot take that sigma"),
        ("keyed:key=secret", "COPYRISK_KEY"),
        ("watermark:place=middle", "cannot take that place"),
        ("watermark:logo=absent.png", "absent.png"),
    ],
)
def test_a_bad_spec_is_refused_before_any_query(tmp_path, spec, cause):
    model = Counted(curved)
    with pytest.raises(copyrisk.InputError, match=cause):
        audit(model, tmp_path, defence=spec)
    assert not model.images


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    model = Counted(lopsided)
    specs = ["all", "watermark:text=<b>$x$</b>,place=centre,opacity=1"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COPYRISK_KEY", KEY)
        return audit(model, tmp_path_factory.mktemp("all"), defence=specs, queries=2), model


def test_comparison_buys_nothing_and_stores_no_key(compared):
    result, model = compared
    assert len(model.images) == result.total_queries == 6
    assert [one.name for one in result.defences][:-1] == list(DEFENCES["image"])
    assert result.fidelity.value > 55
    assert not any(KEY.encode() in file.read_bytes() for file in result.run.rglob("*") if file.is_file())
    assert "--defence all --defence 'watermark" in result.command


def test_informed_attackers_beat_naive_ones(compared):
    found = {one.name: one for one in compared[0].defences}
    assert all(one.adaptive == max(attempt.value for attempt in one.attempts) for one in found.values())
    assert found["watermark"].adaptive > max(found["watermark"].naive + 1, found["watermark"].served + 20)
    assert found["noise"].served == pytest.approx(40.1, abs=0.2)
    assert found["noise"].adaptive > found["noise"].served + 6
    assert any("averages 2" in attempt.attacker for attempt in found["noise"].attempts)


@needs_browser
@pytest.mark.parametrize("width", [375, 1200])
def test_report_shows_the_comparison(compared, width):
    with opened(compared[0].report, width) as page:
        text = page.inner_text("#defences")
    assert compared[0].recommendation in text and "<b>$x$</b>" in text


def test_noise_that_a_copy_averages_out_is_not_recommended(tmp_path):
    assert audit(lopsided, tmp_path, defence="noise").recommendation.startswith("None of these is worth it")


def test_stored_answers_serve_a_defence_and_an_interrupted_comparison_resumes(tmp_path, monkeypatch):
    plain = audit(curved, tmp_path / "plain")
    options = {"reuse": plain.run, "defence": ["bits", "noise"], "steps": 3}
    whole, measure, measured = copyrisk.audit(out=tmp_path / "whole", **options), comparison.ImageDefences.measure, []

    def interrupted(self, name, *rest):
        measured.append(name)
        if len(measured) == 2:
            raise KeyboardInterrupt
        return measure(self, name, *rest)

    monkeypatch.setattr(comparison.ImageDefences, "measure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        copyrisk.audit(out=tmp_path / "cut", **options)
    resumed = copyrisk.audit(out=tmp_path / "cut", **options)
    assert measured == ["bits", "noise", "noise"]
    assert [one.attempts for one in resumed.defences] == [one.attempts for one in whole.defences]
    assert whole.fidelity == plain.fidelity


def test_the_paper_recipe_masks_a_known_watermark(tmp_path):
    spec = "watermark:place=centre,size=0.4,opacity=1"
    (one,) = audit(curved, tmp_path, recipe="paper", student="srcnn", steps=2, defence=spec).defences
    assert [attempt.attacker for attempt in one.attempts][2:] == ["is given the mark's mask", "asks nothing"]
    assert one.attempts[2].value != one.naive


def test_the_deployed_defence_is_the_measured_one_and_keeps_its_key():
    x = to_tensor(unit(0))
    defended = copyrisk.defend(torch.nn.Identity(), "keyed:3", key=KEY)
    np.testing.assert_array_equal(to_array(defended(x)), served("keyed:3", unit(0), key=KEY.encode()).clip(0, 1))
    assert KEY not in repr(defended)
    with pytest.raises((AttributeError, pickle.PicklingError)):
        pickle.dumps(defended)


def test_a_served_watermark_is_found_and_copied_past(tmp_path):
    example = runpy.run_path(str(ROOT / "examples/serve_defended.py"))
    with serve(example["service"](lopsided, "watermark:size=0.1")) as url:
        result = audit(url, tmp_path, steps=10)
    assert "found a watermark" in " ".join(result.warnings)
    assert result.verdict == "copied"
    copied = copyrisk.load_copy(tmp_path)(TESTS[0]) / 255
    assert psnr(copied, to_array(lopsided(to_tensor(unit(100))).clamp(0, 1))) > 50


@pytest.mark.parametrize("seed", range(4))
def test_a_watermark_does_not_hide_by_bending_the_linear_filter(tmp_path, seed):
    result = audit(copyrisk.defend(lopsided, "watermark:size=0.1"), tmp_path, steps=10, seed=seed)
    assert result.draws[0].marked and result.fidelity.value > 45


def test_command_prints_the_comparison(tmp_path, cli):
    (tmp_path / "model.py").write_text("def model(x): return 1 - x")
    words = "--images", save(tmp_path / "in", IMAGES + TESTS), "--steps", 1, "--out", tmp_path / "run"
    said = cli("audit", f"{tmp_path}/model.py:model", *words, "--defence", "jpeg:50", "--defence", "bits")
    assert said.code == 0 and "jpeg:50" in said.out and "Informed copy" in said.out
    assert "jpeg:75" in cli("list", "defences").out
