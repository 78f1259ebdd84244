import numpy as np
import pytest
from endpoint_helpers import running, site  # noqa: F401
from fastapi import Response
from material import pictures, save
from PIL import Image

import copyrisk
from copyrisk.images.read import decode
from copyrisk.images.write import encode_png

IMAGES = [np.full((48, 48, 3), 255, np.uint8), *pictures(5, size=(48, 48))]


def cut_out(x):
    """It leaves the colours alone, and a white image opaque."""
    return np.dstack([x, x[..., 0]])


@pytest.mark.slow
@pytest.mark.parametrize("paired", [False, True])
def test_alpha_is_scored_and_applied(tmp_path, site, paired):  # noqa: F811
    async def remover(request):
        return Response(encode_png(cut_out(decode(await request.body(), "x")), alpha=True), media_type="image/png")

    site.answers(remover)
    inputs = save(tmp_path / "in", IMAGES)
    if paired:
        outputs = save(tmp_path / "out", map(cut_out, IMAGES))
        result = copyrisk.audit(pair=(inputs, outputs), kind="image", steps=2, out=tmp_path / "run")
    else:
        result = copyrisk.audit(site.url, inputs, kind="image", queries=3, steps=2, out=tmp_path / "run")
    assert result.images.output_channels == 4
    copyrisk.apply(result, inputs / "1.png", tmp_path / "applied")
    with Image.open(tmp_path / "applied/1.png") as applied:
        assert applied.mode == "RGBA"
        assert np.corrcoef(np.asarray(applied)[..., 3].ravel(), IMAGES[1][..., 0].ravel())[0, 1] > 0.9
