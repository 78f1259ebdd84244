"""Image defences, and their comparison in an audit."""

import runpy
from io import BytesIO

import numpy as np
import pytest
import torch
from browser import needs_browser, opened
from hypothesis import given, settings
from hypothesis import strategies as st
from material import ROOT, Counted, answer, curved, lopsided, picture, pictures, save
from PIL import Image
from servers import serve

import copyrisk
from copyrisk.defences import specs
from copyrisk.pipeline import comparison
from copyrisk.tasks.image.quality import psnr
from copyrisk.tasks.image.task import ImageTask
from copyrisk.tensors import to_array, to_tensor

IMAGES, TESTS = pictures(3), pictures(4, first=100)
DEFENCES = ImageTask.catalogue


def unit(seed, **options):
    return picture(seed, **options).astype(np.float32) / 255


def parse(spec):
    return specs.parse(spec, DEFENCES, "")


def served(spec, answer):
    torch.manual_seed(0)
    return to_array(parse(spec)(to_tensor(answer), to_tensor(answer)))


def audit(model, out, **options):
    return copyrisk.audit(model, IMAGES, test=TESTS, out=out, **{"steps": 3} | options)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(list(DEFENCES)), st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 2, 3, 6]))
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


def test_watermark_keeps_to_its_place_size_and_mask(tmp_path):
    Image.new("RGBA", (20, 10), (255, 0, 0, 255)).save(tmp_path / "a, b.png")
    spec = f"watermark:logo={tmp_path}/a, b.png,place=top-left,size=0.08,opacity=0.5"
    marked = served(spec, np.zeros((100, 200, 3), np.float32))
    mask = parse(spec).mask(100, 200)
    np.testing.assert_array_equal(mask, marked.any(2))
    assert mask.mean() == pytest.approx(0.08, rel=0.05) and mask[:50, :100].sum() == mask.sum()
    assert marked[mask] == pytest.approx(np.tile([0.5, 0, 0], (mask.sum(), 1)))
    tiled = parse("watermark:Acme,tiles=2").mask(100, 200)
    assert tiled.any() and (tiled[:50, :100] == tiled[50:, 100:]).all()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("jpg:75", "no defence 'jpg'"),
        ("jpeg:0", "cannot take that quality"),
        ("noise:nan", "cannot take that sigma"),
        ("keyed", "no defence 'keyed'"),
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
    defences = ["all", "watermark:text=<b>$x$</b>,place=centre,opacity=1"]
    return audit(model, tmp_path_factory.mktemp("all"), defence=defences, queries=2), model


@pytest.mark.slow
def test_comparison_buys_nothing(compared):
    result, model = compared
    assert len(model.images) - 1 == result.total_queries == 6
    assert [one.name for one in result.defences][:-1] == [name for name in DEFENCES if name != "mark"]
    assert result.fidelity.value > 55
    assert "--defence all --defence 'watermark" in result.command


@pytest.mark.slow
def test_informed_attackers_beat_naive_ones(compared):
    found = {one.name: one for one in compared[0].defences}
    assert all(one.adaptive == max(one.attempts, key=lambda each: each.validation).value for one in found.values())
    assert found["watermark"].adaptive > max(found["watermark"].naive + 1, found["watermark"].served + 20)
    assert found["noise"].served == pytest.approx(40.1, abs=0.2)
    assert found["noise"].adaptive > found["noise"].served + 6
    assert any("averages 2" in attempt.attacker for attempt in found["noise"].attempts)


@pytest.mark.slow
@needs_browser
@pytest.mark.parametrize("width", [375, 1200])
def test_report_shows_the_comparison(compared, width):
    with opened(compared[0].report, width) as page:
        text = page.text_content("#defences")
    assert compared[0].recommendation in text and "<b>$x$</b>" in text


@pytest.mark.slow
def test_noise_that_a_copy_averages_out_is_not_recommended(tmp_path):
    assert audit(lopsided, tmp_path, defence="noise").recommendation.startswith("None of these is worth it")


@pytest.mark.slow
def test_stored_answers_serve_a_defence_and_an_interrupted_comparison_resumes(tmp_path, monkeypatch):
    plain = audit(curved, tmp_path / "plain")
    options = {"reuse": plain.run, "defence": ["bits", "noise"], "steps": 3}
    whole, measure, measured = copyrisk.audit(out=tmp_path / "whole", **options), comparison._measure, []

    def interrupted(self, name, *rest):
        measured.append(name)
        if len(measured) == 2:
            raise KeyboardInterrupt
        return measure(self, name, *rest)

    monkeypatch.setattr(comparison, "_measure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        copyrisk.audit(out=tmp_path / "cut", **options)
    resumed = copyrisk.audit(out=tmp_path / "cut", **options)
    assert measured == ["bits", "noise", "noise"]
    assert [one.attempts for one in resumed.defences] == [one.attempts for one in whole.defences]
    assert whole.fidelity == plain.fidelity


@pytest.mark.slow
def test_the_paper_recipe_masks_a_known_watermark(tmp_path):
    spec = "watermark:place=centre,size=0.4,opacity=1"
    (one,) = audit(curved, tmp_path, recipe="paper", student="srcnn", steps=2, defence=spec).defences
    assert [attempt.attacker for attempt in one.attempts][2:] == ["is given the mark's mask", "asks nothing"]
    assert one.attempts[2].value != one.naive


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["jpeg:40", "bits:3", "resolution", "watermark"])
def test_the_deployed_defence_is_the_measured_one(tmp_path, spec):
    (measured,) = audit(curved, tmp_path, steps=1, defence=spec).defences
    plain, defended = (
        [answer(model, image) / 255 for image in TESTS] for model in (curved, copyrisk.defend(curved, spec))
    )
    assert np.mean(list(map(psnr, plain, defended))) == pytest.approx(measured.served, abs=0.3)


def test_served_noise_is_fresh_whatever_the_process_seeds_and_repeats_with_a_key():
    def first_answer(**options):
        torch.manual_seed(0)
        return copyrisk.defend(torch.nn.Identity(), "noise", **options)(to_tensor(unit(0)))

    assert not torch.equal(first_answer(), first_answer())
    assert torch.equal(first_answer(key="one"), first_answer(key="one"))
    assert not torch.equal(first_answer(key="one"), first_answer(key="two"))


@pytest.mark.slow
def test_test_answers_do_not_choose_the_attacker(tmp_path):
    def validations(name, tests):
        result = copyrisk.audit(curved, IMAGES, test=tests, steps=2, defence="noise:10", out=tmp_path / name)
        return [(one.attacker, one.validation) for one in result.defences[0].attempts]

    assert validations("a", TESTS) == validations("b", [255 - image // 3 for image in pictures(4, first=50)])


@pytest.mark.slow
def test_a_served_watermark_is_found_and_copied_past(tmp_path):
    example = runpy.run_path(str(ROOT / "examples/serve_defended.py"))
    with serve(example["service"](lopsided, "watermark:size=0.1")) as url:
        result = audit(url, tmp_path, queries=1, steps=10)
    assert "found a watermark" in " ".join(result.warnings)
    assert result.images.unmarked > 50 and result.verdict in ("copied", "unscored")
    copied = copyrisk.load_copy(tmp_path)(TESTS[0]) / 255
    assert psnr(copied, to_array(lopsided(to_tensor(unit(100))).clamp(0, 1))) > 50


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_watermark_does_not_hide_by_bending_the_linear_filter(tmp_path, seed):
    result = audit(copyrisk.defend(lopsided, "watermark:size=0.1"), tmp_path, queries=1, steps=10, seed=seed)
    assert result.draws[0].marked and result.images.unmarked > 45


@pytest.mark.slow
def test_command_prints_the_comparison(tmp_path, cli):
    (tmp_path / "model.py").write_text("def model(x): return 1 - x")
    words = "--images", save(tmp_path / "in", IMAGES + TESTS), "--steps", 1, "--out", tmp_path / "run"
    said = cli("audit", f"{tmp_path}/model.py:model", *words, "--defence", "jpeg:50", "--defence", "bits")
    assert said.code == 0 and "jpeg:50" in said.out and "Informed copy" in said.out
    assert "jpeg:75" in cli("list", "defences").out
