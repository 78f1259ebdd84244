"""Options at their limits, and arguments of the wrong type."""

import numpy as np
import pytest
import torch
from material import ROOT, Counted, curved, pictures

import copyrisk
from copyrisk import InputError, TargetError

IMAGES, RUN = pictures(8, size=(24, 24)), ROOT / "tests/stored_runs/format-1-image"
QUICK = {"steps": 1, "recipe": "paper", "student": "srcnn"}


@pytest.mark.parametrize(
    "options",
    [
        {"queries": "3"},
        {"queries": 2.5},
        {"steps": True},
        {"seconds": "soon"},
        {"seed": 2**70},
        {"seed": -1},
        {"threshold": [30]},
        {"answers": "all"},
        {"recipe": 3},
        {"defence": [None]},
        {"query_size": 64},
        {"degrade": 25},
        {"device": "tpu"},
        {"progress": "yes"},
        {"out": 7},
        {"test": 7},
        {"reuse": 7},
        {"querys": 3},
    ],
    ids=str,
)
def test_a_wrong_argument_is_named_before_any_query(tmp_path, options):
    model, (name,) = Counted(curved), options
    with pytest.raises(InputError, match=f"{name}|{name.replace('_', '-')}|images") as caught:
        copyrisk.audit(model, IMAGES, **{"out": tmp_path} | options)
    assert "\n" not in str(caught.value) and not model.images


@pytest.mark.parametrize(
    "call",
    [
        lambda out: copyrisk.audit(7, IMAGES, out=out),
        lambda out: copyrisk.audit(curved, 7, out=out),
        lambda out: copyrisk.audit(curved, [7], out=out),
        lambda out: copyrisk.audit(pair=IMAGES, out=out),
        lambda out: copyrisk.apply(RUN, IMAGES, out, views="2"),
        lambda out: copyrisk.apply(RUN, IMAGES, None),
        lambda out: copyrisk.export(RUN, 7),
        lambda out: copyrisk.load(None),
        lambda out: copyrisk.load_copy(RUN, "1"),
        lambda out: copyrisk.load_copy(RUN)("photo.png"),
        lambda out: copyrisk.defend(curved, None),
        lambda out: copyrisk.sweep(7, out),
        lambda out: copyrisk.available(7),
    ],
)
def test_a_wrong_type_is_bad_input(tmp_path, call):
    with pytest.raises(InputError):
        call(tmp_path)


def test_the_largest_seed_and_numbers_from_numpy_work(tmp_path):
    result = copyrisk.audit(curved, IMAGES, seed=2**32 - 1, queries=np.int64(2), draws=2, out=tmp_path, **QUICK)
    assert result.queries == 2


def test_reuse_heeds_an_option_that_is_typed_at_its_default(tmp_path):
    first = copyrisk.audit(curved, IMAGES, draws=2, out=tmp_path / "first", **QUICK)
    assert len(copyrisk.audit(reuse=first, out=tmp_path / "untyped", **QUICK).draws) == 2
    with pytest.raises(InputError, match="another --draws"):
        copyrisk.audit(reuse=first, draws=1, out=tmp_path / "typed", **QUICK)


def test_too_little_memory_gets_one_line_and_loses_no_answer(tmp_path, monkeypatch):
    model = Counted(curved)
    with monkeypatch.context() as patch, pytest.raises((InputError, TargetError), match="memory") as caught:
        patch.setattr(torch.optim.Adam, "zero_grad", lambda adam: torch.empty(2**60, dtype=torch.uint8))
        copyrisk.audit(model, IMAGES, out=tmp_path, **QUICK)
    asked = len(model.images)
    copyrisk.audit(model, IMAGES, out=tmp_path, **QUICK)
    assert "\n" not in str(caught.value) and len(model.images) == asked + 1
