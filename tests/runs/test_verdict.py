"""The rule that turns figures into a verdict, and a verdict into an exit code."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from material import ROOT

import copyrisk
from copyrisk.runs.verdict import estimate, judge
from copyrisk.settings import VERDICTS

THRESHOLD, MARGIN = 34.15, 0.5
STORED = copyrisk.load(ROOT / "tests/stored_runs/format-1-image")
EXPOSED = ("copied", "no-query-needed")

gains = st.lists(st.floats(-5, 20) | st.floats(-1, 1), min_size=1, max_size=12)
baselines = st.floats(10, 50) | st.floats(THRESHOLD - 1, THRESHOLD + 1)


def result_of(gains, baseline, in_doubt=False):
    gain = estimate("psnr", np.mean(gains), gains)
    fidelity = estimate("psnr", baseline + gain.value, np.add(gains, baseline))
    verdict = judge(fidelity.value, baseline, gain, THRESHOLD, MARGIN, in_doubt=in_doubt)
    figures = {"fidelity": fidelity, "gain": gain, "baseline": STORED.baseline.model_copy(update={"value": baseline})}
    return STORED.model_copy(update=figures | {"verdict": verdict, "threshold": THRESHOLD})


@settings(derandomize=True, deadline=None, max_examples=300)
@given(gains, baselines, st.booleans())
def test_an_imitation_past_the_threshold_fails_every_gate(gains, baseline, in_doubt):
    result = result_of(gains, baseline, in_doubt)
    passed = max(result.fidelity.value, baseline) >= THRESHOLD
    assert (result.verdict in EXPOSED) == (passed and len(gains) >= 4)
    assert all(map(result.fails, VERDICTS)) or not passed


@settings(derandomize=True, deadline=None, max_examples=300)
@given(gains, baselines)
def test_a_weakened_attack_can_prove_a_copy_and_gives_no_comfort(gains, baseline):
    sound, weakened = result_of(gains, baseline), result_of(gains, baseline, in_doubt=True)
    assert weakened.verdict == (sound.verdict if sound.verdict in EXPOSED else "unscored")
    assert all(map(weakened.fails, VERDICTS))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(gains, baselines)
def test_a_gate_fails_on_its_own_verdict_and_on_all_above_it(gains, baseline):
    result = result_of(gains, baseline)
    failed = [result.fails(gate) for gate in VERDICTS]
    assert result.fails(result.verdict) and failed == sorted(failed)
    if result.verdict in ("partly-copied", "not-copied"):
        assert not result.fails("copied") and not result.fails("no-query-needed")
        assert (result.verdict == "partly-copied") == (result.gain.low > 0 and result.gain.value >= MARGIN)


def test_a_stored_verdict_that_contradicts_its_figures_fails():
    result = result_of([1, 1, 1, 1], THRESHOLD - 0.5).model_copy(update={"verdict": "not-copied"})
    assert result.fails("copied")


def test_interval_covers_the_truth_95_times_in_100():
    samples = np.random.default_rng(0).normal(30, 2, (2000, 5))
    intervals = [estimate("psnr", row.mean(), row) for row in samples]
    assert np.mean([one.low < 30 < one.high for one in intervals]) == pytest.approx(0.95, abs=0.015)
