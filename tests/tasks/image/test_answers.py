import numpy as np
import pytest
from material import picture

from copyrisk.images.pixels import Ranges
from copyrisk.runs import facts
from copyrisk.runs.parts import draw_part
from copyrisk.runs.store import Query, Store
from copyrisk.targets.base import Reply
from copyrisk.tasks.image.answers import StoredImages


@pytest.mark.parametrize(
    ("dtype", "white", "gain", "peak"),
    [("uint16", 4095, 1 / 4, 4095), ("float32", 1, 1 / 4, 1), ("float32", 4000, 1 / 4000, 1), ("float32", 1, 9, 9)],
)
def test_answers_share_their_queries_range_unless_they_are_in_other_units(tmp_path, dtype, white, gain, peak):
    query = (np.linspace(0, white, 256)[picture(0)]).astype(dtype)
    query[0] = white
    with Store(tmp_path / "ledger.sqlite", write=True) as store:
        store.add(draw_part(1), [Query("", query)], [Reply((query * gain).astype(dtype))])
        store.set(facts.RANGES, Ranges.measure([query]))
        assert StoredImages(store).layout.depths.outputs.known[dtype].high == peak
