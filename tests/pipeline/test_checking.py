import pytest
from classifier_helpers import offline, tinted  # noqa: F401
from endpoint_helpers import running, site  # noqa: F401
from material import pictures, save

import copyrisk

IMAGES = pictures(10, size=(32, 32))
TESTS, REPEATS = 5, 1


def audit(site, out, echoes, **options):  # noqa: F811
    """The service halves its input, but hands it back in the requests whose numbers are in `echoes`."""
    site.service.image = lambda pixels: pixels if len(site.service.log) in echoes else pixels // 2
    endpoint = copyrisk.Endpoint(f"{site.url}/bytes/image", concurrency=1)
    return copyrisk.audit(endpoint, IMAGES, steps=2, out=out, **options)


@pytest.mark.slow
def test_an_echo_in_the_test_or_the_attack_is_asked_for_again(site, tmp_path):  # noqa: F811
    result = audit(site, tmp_path, {3, TESTS + REPEATS + 2})
    assert len(site.service.log) == TESTS + REPEATS + 3
    assert result.verdict == "copied" and result.baseline.value < 40
    assert sum("sent once more" in warning for warning in result.warnings) == 2


def test_an_attack_that_is_only_echoed_stops(site, tmp_path):  # noqa: F811
    with pytest.raises(copyrisk.TargetError, match="1 of the attack's queries came back unchanged"):
        audit(site, tmp_path, range(TESTS + REPEATS + 1, 99))


@pytest.mark.slow
def test_a_model_that_leaves_most_images_alone_is_not_asked_again(site, tmp_path):  # noqa: F811
    with pytest.raises(copyrisk.TargetError, match="something to change"):
        audit(site, tmp_path, {1, 2, 3, 4, 7})
    assert len(site.service.log) == TESTS + REPEATS


@pytest.mark.slow
def test_a_stop_spends_no_budget_and_keeps_what_was_bought(site, tmp_path):  # noqa: F811
    with pytest.raises(copyrisk.TargetError, match=r"its own query.*--trust-answers"):
        audit(site, tmp_path / "run", range(99))
    assert len(site.service.log) == TESTS + REPEATS
    result = audit(site, tmp_path / "run", range(99), trust_answers=True)
    assert len(site.service.log) == TESTS + REPEATS + 2  # one to see that it is the same model, and the attack's
    assert result.verdict == "no-query-needed" and "its own query" in " ".join(result.warnings)
    assert copyrisk.audit(reuse=result, steps=1, out=tmp_path / "again").verdict == "no-query-needed"


@pytest.mark.slow
def test_an_imbalanced_classifier_is_audited_as_the_message_says(cli, tmp_path):
    (tmp_path / "rare.py").write_text("def model(x):\n    return x.mean((2, 3)) * x.new_tensor([90, 2, 2])")
    images = save(tmp_path / "images", tinted(60)[0])
    words = "audit", f"{tmp_path}/rare.py:model", "--images", images, "--steps", 2, "--out", tmp_path / "run"
    stopped = cli(*words, "--queries", 30, "--test-count", 20)
    assert stopped.code == 3 and "20 of 20" in stopped.err and "--trust-answers" in stopped.err
    assert cli(*words, "--queries", 30, "--test-count", 20, "--trust-answers").code == 0
