"""A user's own recipe and defence."""

# ruff: noqa: F811

import json
import runpy

import numpy as np
import pytest
import torch
from classifier_helpers import offline, strongest, tinted  # noqa: F401
from material import ROOT, Counted, curved, lopsided, picture, pictures, save
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio
from sweep_helpers import project, read_table  # noqa: F401
from torch import nn

import copyrisk
from copyrisk import InputError

RECIPE, DEFENCE = f"{ROOT}/examples/own_recipe.py:small_network", f"{ROOT}/examples/own_defence.py:dither"
IMAGES, TESTS = pictures(6, size=(32, 32)), pictures(4, first=100, size=(32, 32))


def audit(out, target=curved, **options):
    return copyrisk.audit(target, IMAGES, test=TESTS, out=out, **{"queries": 3, "steps": 2} | options)


def mean_colour_classifier(oracle, pool, budget):
    x = torch.stack([pool[index] for index in range(budget.queries)])
    scores, layer = oracle(x), nn.Linear(3, 3, bias=False)
    layer.weight.data = torch.linalg.lstsq(x.mean((2, 3)), scores).solution.T
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), layer)


@pytest.mark.slow
def test_the_example_recipe_gives_a_copy_that_is_applied_and_exported(tmp_path, cli):
    (tmp_path / "model.py").write_text("def model(x): return 1 - x")
    images, tests = save(tmp_path / "images", IMAGES), save(tmp_path / "tests", TESTS)
    words = "--images", images, "--test", tests, "--queries", 4, "--steps", 150, "--out", tmp_path / "run", "--json"
    result = json.loads(cli("audit", f"{tmp_path}/model.py:model", *words, "--recipe", RECIPE).out)
    assert (result["recipe"], result["queries"], result["draws"][0]["steps"]) == (RECIPE, 4, 150)
    assert result["gain"]["low"] > 3

    written = copyrisk.apply(tmp_path / "run", tests, tmp_path / "out")
    outside = [peak_signal_noise_ratio(255 - TESTS[int(path.stem)], np.array(Image.open(path))) for path in written]
    assert np.mean(outside) == pytest.approx(result["fidelity"]["value"], abs=0.01)
    assert copyrisk.load_copy(tmp_path / "run")(picture(0, (21, 50))).shape == (21, 50, 3)
    assert copyrisk.export(tmp_path / "run", tmp_path / "copy.onnx").difference < 1e-5


@pytest.mark.slow
def test_a_function_copies_a_classifier_and_meets_a_defence(tmp_path):
    images, labels = tinted(120)
    options = {"queries": 30, "recipe": mean_colour_classifier, "defence": ["label", DEFENCE]}
    result = copyrisk.audit(strongest, images, out=tmp_path / "run", **options)
    assert (result.recipe, result.verdict, result.queries) == ("mean_colour_classifier", "copied", 30)
    assert [one.adaptive for one in result.defences] == [1, 1]
    assert copyrisk.load_copy(result)(images[0]) == str(labels[0])
    assert copyrisk.export(result, tmp_path / "copy.onnx").difference < 1e-5


@pytest.mark.slow
def test_a_recipe_may_ask_in_rounds_and_about_images_of_its_own_and_resumes_at_no_cost(tmp_path):
    interrupts, seen = [KeyboardInterrupt], []

    def rounds(oracle, pool, budget):
        first = oracle(pool[:1])
        seen.append(oracle(torch.cat([first, torch.rand_like(first)])))
        if interrupts:
            raise interrupts.pop()
        assert oracle.remaining == 0 and len(pool) == len(IMAGES)
        return nn.Conv2d(3, 3, 1)

    model = Counted(curved)
    with pytest.raises(KeyboardInterrupt):
        audit(tmp_path, model, recipe=rounds)
    asked = len(model.images)
    assert audit(tmp_path, model, recipe=rounds).queries == 3
    assert len(model.images) == asked + 1 and torch.equal(*seen)


@pytest.mark.parametrize(
    ("recipe", "complaint"),
    [
        (lambda oracle, pool, budget: oracle(pool[:4]), "budget"),
        (lambda oracle, pool, budget: oracle(pool[0]), "N×C×H×W"),
        (lambda oracle, pool, budget: oracle(pool[:1]), "must return a torch.nn.Module"),
        (lambda oracle, pool, budget: nn.Identity(), "asked the oracle nothing"),
        (lambda oracle, pool, budget: [oracle(pool[:1]), nn.Conv2d(3, 1, 1)][1], "must map 3 channels to 3"),
        (lambda oracle, pool, budget: 1 / 0, "ZeroDivisionError"),
        (lambda oracle: None, "TypeError"),
        (RECIPE.rpartition(":")[0], "name the function too"),
        (f"{RECIPE}s", "no module or function called"),
    ],
)
def test_a_bad_recipe_gets_one_line_and_cannot_pass_the_budget(tmp_path, recipe, complaint):
    model = Counted(curved)
    with pytest.raises(InputError, match=complaint) as caught:
        audit(tmp_path, model, recipe=recipe)
    assert "\n" not in str(caught.value) and len(model.images) <= 1 + len(TESTS) + 3


@pytest.mark.parametrize(
    ("defence", "complaint"),
    [
        (lambda image, answer: answer[:, :1], "keep the shape"),
        (lambda image, answer: answer / 0, "NaN or infinity"),
        (lambda answer: answer, "TypeError"),
    ],
)
def test_a_bad_defence_is_found_before_the_attack_asks(tmp_path, defence, complaint):
    model = Counted(curved)
    with pytest.raises(InputError, match=complaint):
        audit(tmp_path, model, defence=defence)
    assert len(model.images) <= 1 + len(TESTS)


@pytest.mark.slow
def test_a_defence_gets_the_same_tensors_when_it_is_audited_and_when_it_is_served(tmp_path):
    seen = []

    def soften(image, answer):
        seen.append((image, answer))
        return (answer * 16).round() / 16

    (measured,) = audit(tmp_path, lopsided, defence=soften, queries=1).defences
    assert measured.name == "soften" and measured.served == pytest.approx(20 * np.log10(16 * 12**0.5), abs=0.3)
    x = torch.from_numpy(TESTS[0]).permute(2, 0, 1)[None] / 255
    audited = next(answer[:1] for image, answer in seen if torch.equal(image[:1], x))
    copyrisk.defend(lopsided, soften)(x)
    torch.testing.assert_close(seen[-1], (x, audited), atol=0.51 / 255, rtol=0)


@pytest.mark.slow
def test_a_changed_plugin_makes_another_run(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("def dim(image, answer): return answer * 0.9")
    audit(tmp_path / "run", defence=f"{file}:dim", steps=1, queries=1)
    file.write_text("def dim(image, answer): return answer * 0.25")
    with pytest.raises(InputError, match="different defence code"):
        audit(tmp_path / "run", defence=f"{file}:dim", steps=1, queries=1)


@pytest.mark.slow
def test_a_sweep_finds_plugins_beside_its_file(project):
    for name in ("own_recipe.py", "own_defence.py"):
        (project.folder / name).write_text((ROOT / "examples" / name).read_text())
    base = project.file().read_text().replace("student", "#")
    file = project.file("recipe = 'own_recipe.py:small_network'\ndefence = 'own_defence.py:dither'", base=base)
    assert copyrisk.sweep(file, project.out).exit_code == 0
    assert [row["defence"] for row in read_table(project.out)] == ["none", "own_defence.py:dither"]
    (project.folder / "own_recipe.py").write_text("")
    assert copyrisk.sweep(file, project.out, dry_run=True).rows[0].status == "not run"


def test_the_example_defence_is_unbiased():
    dither = runpy.run_path(DEFENCE.rpartition(":")[0])["dither"]
    served = copyrisk.defend(lambda x: x, dither, key="any")(torch.full((1, 3, 64, 64), 0.41))
    assert len(served.unique()) == 2 and float(served.mean()) == pytest.approx(0.41, abs=0.001)


@pytest.mark.slow
def test_a_recipe_whose_queries_follow_the_answers_still_meets_a_defence(tmp_path):
    def follower(oracle, pool, budget):
        start = int(oracle(pool[:1]).mean() < 0.1)  # The defence below makes it choose differently.
        order = [index for index in range(len(pool)) if index][:: 1 - 2 * start]
        for index in order[: budget.queries - 1]:
            oracle(pool[index][None])
        return nn.Conv2d(3, 3, 1)

    (defence,) = audit(tmp_path, recipe=follower, defence=lambda image, answer: answer / 10).defences
    assert defence.attempts[0].attacker == "ignores the defence"
