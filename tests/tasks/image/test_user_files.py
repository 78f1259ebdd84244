"""Audits of pairs, deep data, untidy folders and published figures, and `apply` on them."""

import shutil

import numpy as np
import pytest
import tifffile
from material import answer, curved, lopsided, picture, pictures, save
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import copyrisk
from copyrisk.images.read import read_pages
from copyrisk.images.write import write_image


def read(path):
    return read_pages(path)[0]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return copyrisk.audit(curved, pictures(8), queries=1, steps=5, out=tmp_path_factory.mktemp("run"))


@pytest.mark.slow
def test_single_pair_is_scored_on_a_region_that_the_fit_never_saw(tmp_path):
    before = picture(0, (128, 160))
    after = answer(curved, before)
    spoilt = after.copy()
    spoilt[:, 120:] = 0
    results = [
        copyrisk.audit(pair=(before, y), queries=1, steps=5, align=False, out=tmp_path / name)
        for name, y in (("a", after), ("b", spoilt))
    ]
    first, second = (copyrisk.load_copy(result)(before) for result in results)
    assert np.array_equal(first, second)
    assert results[0].images.tests[0].region == (0, 120, 128, 40)
    assert results[0].fidelity.value == pytest.approx(peak_signal_noise_ratio(after[:, 120:], first[:, 120:]))
    assert "held-out region" in results[0].report.read_text()


@pytest.mark.slow
def test_folders_of_pairs_keep_a_models_own_shift(tmp_path, cli):
    images = pictures(6)
    save(tmp_path / "in", images)
    save(tmp_path / "out", [answer(lopsided, image) for image in images], ".TIF")
    said = cli("audit", "--pair", tmp_path / "in", tmp_path / "out", "--steps", 2, "--out", tmp_path / "run")
    assert "Verdict: copied" in said.out
    assert copyrisk.load(tmp_path / "run").fidelity.value > 55


def test_pair_of_unrelated_sizes_is_refused(tmp_path):
    with pytest.raises(copyrisk.InputError, match=r"64.64.*90.40|90.40.*64.64|40.90"):
        copyrisk.audit(pair=(picture(0), picture(0, (90, 40))), out=tmp_path)


@pytest.mark.slow
def test_twelve_bits_in_sixteen_bit_files_keep_depth_and_peak(tmp_path):
    rng = np.random.default_rng(0)
    images = [
        image.astype(np.uint16) * 16 + rng.integers(16, size=(64, 64, 1), dtype=np.uint16)
        for image in pictures(5, channels=1)
    ]
    for index, image in enumerate(images):
        write_image(tmp_path / ("test" if index else "images") / str(index), [image], 1, tiff=index == 1)
    result = copyrisk.audit(
        lambda x: x**2, tmp_path / "images", test=tmp_path / "test", queries=1, steps=5, out=tmp_path / "run"
    )
    written = copyrisk.apply(result, tmp_path / "test", tmp_path / "out")
    assert [path.name for path in written] == ["1.tif", "2.png", "3.png", "4.png"]
    wanted = [np.rint((image / 4095) ** 2 * 4095) for image in images[1:]]
    outside = [peak_signal_noise_ratio(y, read(p) * 1.0, data_range=4095) for y, p in zip(wanted, written, strict=True)]
    assert read(written[1]).dtype == np.uint16
    assert result.fidelity.value == pytest.approx(np.mean(outside), abs=0.01)
    assert "0 to 4095 (12-bit)" in result.report.read_text()


@pytest.mark.slow
def test_six_float_channels_in_and_three_out(tmp_path):
    befores = [image.astype(np.float32) * 4 - 300 for image in pictures(6, channels=6)]
    afters = [image[..., :3] - 0.5 * image[..., 3:] for image in befores]
    result = copyrisk.audit(pair=(befores, afters), steps=2, out=tmp_path / "run")
    assert result.verdict == "copied"
    (path,) = copyrisk.apply(result, [befores[0]], tmp_path / "out")
    assert path.suffix == ".tif"
    assert np.abs(read(path) - afters[0]).max() < 1


@pytest.mark.slow
def test_untidy_folder_gives_the_clean_folders_result(tmp_path):
    images = pictures(8, channels=1)
    save(tmp_path / "clean", images)
    (tmp_path / "untidy").mkdir()
    forms = [("L", ".PNG"), ("RGB", " copy.bmp"), ("RGBA", " é.v2.png"), ("P", ".png"), ("L", ".TIFF"), ("LA", ".png")]
    for index, image in enumerate(images):
        mode, ending = forms[index % len(forms)]
        Image.fromarray(image[..., 0]).convert(mode).save(tmp_path / "untidy" / f"{index}{ending}")
    for stray in (".DS_Store", "._0.png", "notes.txt", "Thumbs.db"):
        (tmp_path / "untidy" / stray).write_text("stray")
    clean, untidy = (
        copyrisk.audit(curved, tmp_path / name, degrade="noise:9", steps=3, out=tmp_path / f"{name}-run")
        for name in ("clean", "untidy")
    )
    assert clean.fidelity == untidy.fidelity


def test_damaged_file_is_named_before_anything_is_asked(tmp_path):
    save(tmp_path / "images", pictures(8))
    (tmp_path / "images/5.png").write_bytes((tmp_path / "images/5.png").read_bytes()[:200])
    with pytest.raises(copyrisk.InputError, match=r"5\.png"):
        copyrisk.audit(lambda x: pytest.fail("asked"), tmp_path / "images", out=tmp_path / "run")


@pytest.mark.slow
def test_published_figure(tmp_path, cli):
    scenes = [picture(seed, (140, 140)) for seed in (0, 1)]
    sheet = np.full((300, 300, 3), 255, np.uint8)
    for row, scene in enumerate(scenes):
        sheet[row * 150 :, :140][:140] = scene
        sheet[row * 150 :, 150:290][:140] = scene // 2 + 40
    Image.fromarray(sheet).save(tmp_path / "figure.pdf", quality=100, subsampling=0)
    assert "300 wide, 300 high" in cli("panels", tmp_path / "figure.pdf").out
    boxes = ["5,5,128,128", "158,3,127,128", "5,155,128,128", "153,157,128,126"]
    cli("panels", tmp_path / "figure.pdf", *(f"--crop={box}" for box in boxes), "--out", tmp_path)
    a, b, c, d = (tmp_path / f"panel-{number}.png" for number in range(1, 5))
    said = cli("audit", "--pair", a, b, "--test-pair", c, d, "--steps", 2, "--out", tmp_path / "run")
    assert "Verdict: copied" in said.out
    assert "Note: panel-1.png" in said.out and "Note: panel-3.png" in said.out


@pytest.mark.slow
def test_apply_keeps_pages_depth_and_subfolders(tmp_path, run):
    (tmp_path / "in/a b").mkdir(parents=True)
    tifffile.imwrite(tmp_path / "in/stack.tif", np.stack(pictures(2)), photometric="rgb")
    write_image(tmp_path / "in/a b/deep.v1", [picture(0).astype(np.uint16) * 257], 1, tiff=False)
    copyrisk.apply(run, tmp_path / "in", tmp_path / "out")
    pages, deep = read_pages(tmp_path / "out/stack.tif"), read(tmp_path / "out/a b/deep.v1.png")
    assert (len(pages), deep.dtype) == (2, np.uint16)
    assert np.abs(deep / 257 - pages[0]).max() < 0.51


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tiff"), [(np.uint8, False), (np.uint16, False), (np.uint16, True)])
def test_streamed_output_equals_whole_output(tmp_path, monkeypatch, run, dtype, tiff):
    image = write_image(tmp_path / "big", [picture(0, (70, 50)).astype(dtype) * dtype().itemsize ** 4], 1, tiff=tiff)
    monkeypatch.setattr("copyrisk.tasks.image.copy.TILE", 32)
    (whole,) = copyrisk.apply(run, image, tmp_path / "whole")
    monkeypatch.setattr("copyrisk.tasks.image.copy.STREAM_PIXELS", 0)
    (streamed,) = copyrisk.apply(run, image, tmp_path / "streamed")
    assert np.array_equal(read(whole), read(streamed))


@pytest.mark.slow
def test_apply_replaces_no_input_and_no_other_answer(tmp_path, run):
    folder = save(tmp_path / "in", pictures(2))
    with pytest.raises(copyrisk.InputError, match="would replace an input"):
        copyrisk.apply(run, folder, folder)
    shutil.copy(folder / "0.png", folder / "0.bmp")
    with pytest.raises(copyrisk.InputError, match="same file"):
        copyrisk.apply(run, folder, tmp_path / "out")
    assert np.array_equal(read(folder / "0.png"), picture(0))
