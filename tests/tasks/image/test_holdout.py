from dataclasses import replace

import pytest
import torch
from material import training_set

from copyrisk.tasks.image.attack.cleaning import Cleaner
from copyrisk.tasks.image.attack.holdout import Holdout
from copyrisk.tasks.image.recipe import Knowledge


@pytest.mark.parametrize(("origins", "held"), [(["one"] * 8, 0), ([None] * 8, 2), (list("abcdefgh"), 2)])
def test_variations_of_one_image_are_not_held_out_as_new_scenes(origins, held):
    one = training_set(torch.rand(1, 3, 32, 32), torch.rand(1, 3, 32, 32))
    data = replace(one, stored=one.stored * 8, origins=origins)
    assert len(Holdout(Cleaner(data, 0, Knowledge()), 16, torch.device("cpu")).held) == held
