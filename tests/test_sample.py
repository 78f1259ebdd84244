"""The demo's photographs."""

import runpy

from material import ROOT

from copyrisk.api.demo import ATTACK, TEST


def test_no_shipped_network_was_trained_on_a_test_image():
    scenes = runpy.run_path(str(ROOT / "scripts/scenes.py"))
    assert not set(TEST) & {*scenes["PHOTOS"], *scenes["TEXTURES"], *ATTACK}
