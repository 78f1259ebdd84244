"""The climb: its rungs, when it stops, what it buys, and what it says that a copy costs."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from material import Counted, answer, curved, lopsided, pictures, save
from servers import Service, serve

import copyrisk
from copyrisk.attacks.recipe import Validation
from copyrisk.pipeline import ladder
from copyrisk.pipeline.curve import rising
from copyrisk.runs.curve import CurvePoint
from copyrisk.runs.store import Store
from copyrisk.settings import Settings
from copyrisk.tasks.image.task import ImageTask

IMAGES, TESTS = pictures(20, size=(32, 32)), pictures(5, first=100, size=(32, 32))


def audit(model, out, images=IMAGES, test=TESTS, **options):
    return copyrisk.audit(model, images, test=test, out=out, **options)


@pytest.fixture
def brief(monkeypatch):
    """The default effort, cut to a few steps a rung."""
    monkeypatch.setattr("copyrisk.tasks.image.attack.fast.FastRecipe.work", lambda recipe, queries: 2)


def task(**options):
    return ImageTask("image", Settings.of(options))


def rungs_of(result):
    return [point.queries for point in result.curve]


def asked(run):
    with Store(run / "ledger.sqlite") as store:
        return [one.query.pixels.tobytes() for one in store.exchanges("draw-1")]


@pytest.mark.parametrize(
    ("top", "rungs"), [(1, [1]), (4, [1, 4]), (5, [1, 5]), (17, [1, 4, 17]), (128, [1, 4, 16, 64, 128])]
)
def test_rungs_go_up_by_fours_to_the_top(top, rungs):
    assert ladder.rungs(task(), top) == rungs
    assert ladder.rungs(task(recipe="paper"), top) == [top]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 5000), st.integers(1, 10_000))
def test_stated_steps_are_spent_in_full_and_every_rung_gets_some(top, steps):
    stated, spent = task(steps=steps), []
    rungs = ladder.rungs(stated, top)
    for at in range(len(rungs)):
        spent.append(ladder.effort(stated, rungs[at:], 0, sum(spent)).steps)
    assert sum(spent) == steps and min(spent) >= 1 and rungs[-1] == top


def test_default_effort_is_counted_in_steps():
    assert ladder.effort(task(), [1, 4]).seconds is None and ladder.effort(task(), [1, 4]).steps > 100


@pytest.mark.parametrize(
    ("validation", "stop"),
    [
        (Validation([40, 41, 40]), "passed"),
        (Validation([60, 60]), None),  # too few
        (Validation([50, 25, 35, 32]), None),  # past the threshold only by the luck of one image
        (Validation([40, 41, 40], familiar=True), None),
        (Validation([20, 25, 22, 21], [20, 25.1, 21.9, 21]), "flat"),
        (Validation([20, 25, 22, 21], [19, 24, 21, 20]), None),
        (Validation([20, 25, 22, 21], [23, 22, 25, 18]), None),  # no gain, but too noisy to be sure
        (Validation([33.8, 33.9, 33.7, 33.8], [33.5, 33.6, 33.4, 33.5]), None),  # creeping up to the threshold
    ],
)
def test_a_climb_stops_only_when_validation_is_sure(validation, stop):
    assert ladder.reason_to_stop(validation, task()) == stop


@pytest.mark.parametrize(
    ("values", "baseline", "expected"),
    [([20, 25], 15, True), ([25, 25.1], 15, False), ([30, 36], 15, False), ([20], 15, True), ([20], 20, False)],
)
def test_a_curve_is_rising_if_it_ends_short_of_the_threshold_on_a_gain(values, baseline, expected):
    points = [CurvePoint(queries=4**at, value=value, low=None, high=None) for at, value in enumerate(values)]
    assert rising(points, baseline, 34.15, 0.5) == expected


@pytest.mark.slow
def test_a_default_climb_stops_once_validation_passes_and_is_priced(tmp_path, brief):
    model = Counted(lopsided)
    result = audit(model, tmp_path, price=0.02)
    assert (result.verdict, rungs_of(result), result.draws[0].rungs[-1].stop) == ("copied", [1, 4], "passed")
    assert (result.needed.queries, result.needed.cost) == (
        1,
        0.02,
    ) and "one request, 0.02 at your price" in result.summary
    assert result.curve[-1].value == result.fidelity.value and "What more queries buy" in result.report.read_text()

    repriced = audit(model, tmp_path, price=0.0005)
    assert repriced.needed.cost == 0.0005 and "0.00050 at your price" in repriced.report.read_text()
    assert (repriced.created, repriced.total_queries) == (result.created, result.total_queries)


@pytest.mark.slow
def test_stated_queries_are_spent_in_full_even_past_the_images(tmp_path):
    result = audit(lopsided, tmp_path, images=IMAGES[:3], queries=16, steps=3)
    assert rungs_of(result) == [1, 4, 16] and len(set(asked(tmp_path))) == 16


@pytest.mark.slow
def test_raising_the_queries_buys_only_the_difference_and_keeps_the_test(tmp_path):
    model = Counted(curved)
    first = audit(model, tmp_path, images=IMAGES[:12], test=None, queries=4, steps=30)
    before, sent = asked(tmp_path), len(model.images)
    assert first.rising and first.summary.startswith("The copy was still improving") and first.needed is None

    second = audit(model, tmp_path, images=IMAGES[:12], test=None, queries=10, steps=20)
    assert len(model.images) - sent == 6 + 1  # One more checks that the model is the same.
    assert asked(tmp_path)[:4] == before and second.curve[:2] == first.curve and rungs_of(second) == [1, 4, 10]
    assert [one.name for one in second.images.tests] == [one.name for one in first.images.tests]
    assert second.draws[0].steps == 50 and second.fidelity.value > first.fidelity.value - 0.3
    assert audit(model, tmp_path, images=IMAGES[:12], test=None, queries=10, steps=20).created == second.created
    with pytest.raises(copyrisk.InputError, match="different queries"):
        audit(model, tmp_path, images=IMAGES[:12], test=None, queries=4, steps=20)


@pytest.mark.slow
def test_an_interrupted_climb_ends_with_the_same_copy(tmp_path, monkeypatch):
    monkeypatch.setattr("copyrisk.attacks.budget.CHECKPOINT_SECONDS", 0)
    whole = audit(curved, tmp_path / "whole", queries=4, steps=60)
    for moment in (0.15, 0.9):

        def interrupt(stage, done, moment=moment):
            if stage == "Fitting to 4 queries" and done > moment:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            audit(curved, tmp_path / "cut", queries=4, steps=60, progress=interrupt)
    resumed = audit(curved, tmp_path / "cut", queries=4, steps=60)
    assert [point.value for point in resumed.curve] == [point.value for point in whole.curve]


@pytest.mark.slow
def test_a_service_gets_sixteen_queries_unless_told_otherwise(tmp_path, monkeypatch, brief):
    monkeypatch.setattr(ladder, "reason_to_stop", lambda *_: None)
    service = Service(image=lambda pixels: (pixels.astype(int) ** 2 % 251).astype(np.uint8))
    with serve(service.app) as url:
        cost = copyrisk.dry_run(f"{url}/bytes/image", IMAGES, test=TESTS)
        result = audit(f"{url}/bytes/image", tmp_path)
    assert rungs_of(result) == [1, 4, 16] and len(service.log) == cost.to_send == 16 + len(TESTS) + 1


@pytest.mark.slow
def test_a_classifier_behind_a_url_needs_a_stated_budget(tmp_path, cli):
    service, images = Service(), save(tmp_path / "images", pictures(60, size=(16, 16)))
    with serve(service.app) as url:
        words = "audit", f"{url}/bytes/classifier", "--images", images, "--steps", 2, "--out", tmp_path / "run"
        said = cli(*words)
        assert said.code == 2 and "--queries 45" in said.err and len(service.log) == 1
        assert cli(*words, "--queries", 20, "--trust-answers").code == 0
    assert len(service.log) == copyrisk.load(tmp_path / "run").total_queries + 1  # and one to check the model


@pytest.mark.slow
def test_a_defence_is_priced_in_the_requests_that_it_adds(tmp_path, brief):
    def noisy(image, answer):
        return answer + 0.06 * torch.randn_like(answer)

    def harmless(image, answer):
        return answer

    result = audit(lopsided, tmp_path, threshold=38, price=0.5, defence=[harmless, noisy])
    none, some = (one.extra for one in result.defences)
    assert result.needed.queries == 1 and (none.queries, none.reached) == (0, True)
    assert some.queries in (3, 15, 63, 255) and some.cost == some.queries / 2
    assert result.total_queries == len(asked(tmp_path)) + len(TESTS)


def test_a_negative_price_is_refused():
    with pytest.raises(copyrisk.InputError, match="--price"):
        Settings.of({"price": -1})


@pytest.mark.slow
def test_raising_the_queries_takes_more_of_the_given_pairs(tmp_path):
    pair = IMAGES[:12], [answer(curved, image) for image in IMAGES[:12]]
    few, more = (copyrisk.audit(pair=pair, queries=count, steps=1, out=tmp_path) for count in (2, 9))
    assert rungs_of(more) == [2, 6] and "only 6 of the 9" in " ".join(more.warnings)
    assert [one.name for one in more.images.tests] == [one.name for one in few.images.tests]


@pytest.mark.slow
def test_a_climb_that_validation_ended_gives_no_comfort_if_the_tests_fall_short(tmp_path, monkeypatch, brief):
    monkeypatch.setattr(ladder, "reason_to_stop", lambda *_: "passed")
    result = audit(curved, tmp_path, threshold=90)
    assert result.verdict == "unscored" and "higher --queries" in " ".join(result.warnings)
    assert audit(curved, tmp_path, threshold=90, queries=2).verdict in ("partly-copied", "not-copied")
