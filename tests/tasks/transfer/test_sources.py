"""Masks, maps, embeddings, tags and numbers from services, files and pairs."""

import numpy as np
import pytest
from classifier_helpers import offline  # noqa: F401
from endpoint_helpers import running, site  # noqa: F401
from fastapi import Response
from material import save
from matplotlib import colormaps
from model_files import onnx_file
from PIL import Image
from rules import IMAGES, RULES, TESTS, audit, batch, distance, reddish, scenes
from scipy.ndimage import gaussian_filter

import copyrisk
from copyrisk.images.read import decode
from copyrisk.images.write import encode_png
from copyrisk.tasks.mask.classes import voc_palette

pytestmark = pytest.mark.slow


def serve(site, answer):  # noqa: F811
    """Returns the images that it is asked about."""
    asked = []

    async def reply(request):
        asked.append(image := decode(await request.body(), "the query"))
        found = answer(image)
        return (
            Response(encode_png(found, alpha=True), media_type="image/png") if isinstance(found, np.ndarray) else found
        )

    site.answers(reply)
    return asked


def cut_out(image):
    alpha = np.uint8(255) * (image[..., 0] > image[..., 1])
    alpha[0, 0] = 0  # An answer that is opaque throughout is an echo, which is asked for again.
    return np.dstack([image, alpha])


def test_a_background_remover_is_audited_with_no_options(tmp_path, site):  # noqa: F811
    asked, images = serve(site, cut_out), [*IMAGES[:20], *scenes(8, 200, (40, 28))]
    result = copyrisk.audit(site.url, images, steps=2, out=tmp_path / "run")
    assert (result.kind, result.verdict) == ("mask", "copied")
    assert len(asked) == result.total_queries == result.queries + 12 + 1 and result.queries == 16
    chance = copyrisk.load_copy(result)(TESTS[0])
    assert np.mean((chance[..., 0] >= 128) == (cut_out(TESTS[0])[..., 3] > 0)) > 0.9


def test_a_mask_that_only_several_answers_show_costs_no_request_twice(tmp_path, site):  # noqa: F811
    asked = serve(site, lambda image: cut_out(image)[::2, ::2, 3:])
    result = audit(site.url, tmp_path, queries=8)
    assert result.kind == "mask" and len(asked) <= 8 + len(TESTS) + 2  # one twice for its size, and one for its noise


def test_a_doubtful_kind_stops_and_goes_on_with_the_answers_it_has(tmp_path, site):  # noqa: F811
    def heat(image):
        return np.uint8(255 * gaussian_filter(np.roll(image[..., :1], 9, 0) / 255, 2) ** 6)

    asked = serve(site, heat)
    with pytest.raises(copyrisk.TargetError, match="--kind map or --kind mask or --kind image"):
        audit(site.url, tmp_path, queries=8)
    assert audit(site.url, tmp_path, queries=8, kind="map").kind == "map"
    assert len(asked) == 8 + len(TESTS) + 2  # one for its noise, and one to see that it is the same model


FORMS = {
    "embedding": lambda y: {"embedding": y.tolist(), "model": "m"},
    "multi-label": lambda y: [name for name, chance in zip(["=red", "green", "blue"], y, strict=True) if chance > 0.5],
    "number": lambda y: {"age": round(float(y))},
}


@pytest.mark.parametrize("kind", FORMS)
def test_vectors_in_json(tmp_path, site, kind):  # noqa: F811
    serve(site, lambda image: FORMS[kind](RULES[kind](batch([image]))[0]))
    named = None if kind == "embedding" else kind
    with pytest.raises(copyrisk.InputError, match="--queries"):
        audit(site.url, tmp_path / "run", queries=None, kind=named)
    result = audit(site.url, tmp_path / "run", kind=named)
    assert (result.kind, result.verdict) == (kind, "copied")
    if named:
        (table,) = copyrisk.apply(result, TESTS[:2], tmp_path / "out")
        assert set(table.read_text().splitlines()[0].split(",")) <= {"image", "age", "'=red", "green", "blue"}


def with_palette(classes):
    image = Image.fromarray(classes)
    image.putpalette(voc_palette().tobytes())
    return image


def classes(image):
    return np.uint8([0, 15, 3])[image.argmax(2)]


PAIRS = {
    "black and white": ("mask", lambda x: Image.fromarray(cut_out(x)[..., 3])),
    "zeros and ones": ("mask", lambda x: Image.fromarray(cut_out(x)[..., 3] // 255)),
    "larger, in RGB": ("mask", lambda x: Image.fromarray(cut_out(x)[..., 3]).resize((45, 37), 0).convert("RGB")),
    "a palette": ("mask", lambda x: with_palette(classes(x))),
    "16 bits": ("map", lambda x: Image.fromarray(np.uint16(300 * distance(batch([x]))[0, 0].numpy()))),
    "false colour": ("map", lambda x: Image.fromarray(colormaps["magma"](x[..., 0], bytes=True)[..., :3])),
}


@pytest.mark.parametrize("case", PAIRS)
def test_folders_of_pairs(tmp_path, case):
    (kind, answer), inputs, outputs = PAIRS[case], save(tmp_path / "in", IMAGES), tmp_path / "out"
    outputs.mkdir()
    for number, image in enumerate(IMAGES):
        answer(image).save(outputs / f"{number}.png")
    result = copyrisk.audit(pair=(inputs, outputs), kind=kind if kind == "map" else None, steps=1, out=tmp_path / "run")
    assert (result.kind, result.verdict, result.queries) == (kind, "copied", 36)
    if case == "a palette":
        with Image.open(copyrisk.apply(result, inputs / "0.png", tmp_path / "applied")[0]) as applied:
            assert np.mean(np.array(applied) == classes(IMAGES[0])) > 0.9
            assert np.mean(np.array(applied.convert("RGB")) == voc_palette()[classes(IMAGES[0])]) > 0.9


def test_a_turned_mask_is_named(tmp_path):
    masks = [cut_out(image)[..., 3].T for image in IMAGES]
    with pytest.raises(copyrisk.InputError, match="turned"):
        copyrisk.audit(pair=(IMAGES, masks), kind="mask", out=tmp_path)


def test_a_file_that_does_not_state_its_feed_is_not_guessed_at(tmp_path):
    nodes = [("Conv", "x kernel bias", "logits"), ("Sigmoid", "logits", "y")]
    model = onnx_file(tmp_path / "m.onnx", nodes, {"kernel": np.full((1, 3, 1, 1), 20, "f"), "bias": np.float32([-24])})
    with pytest.raises(copyrisk.InputError, match=r"not clear how.*--input-range 0:1"):
        audit(model, tmp_path / "run", kind="mask")
    assert (tmp_path / "run/feeds.png").exists()
    assert audit(model, tmp_path / "run", kind="mask", input_range="0:1").verdict == "copied"


def test_logits_could_be_either(tmp_path):
    def logits(x):
        return 20 * (x[:, :1] - x[:, 1:2])

    with pytest.raises(copyrisk.TargetError, match="--kind mask or --kind map"):
        audit(logits, tmp_path / "run")
    result, hard = audit(logits, tmp_path / "run", kind="mask"), audit(reddish, tmp_path / "hard")
    assert result.fidelity.value > 0.95 and result.baseline.value == pytest.approx(hard.baseline.value, abs=0.05)
