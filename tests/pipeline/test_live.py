"""Whole audits of real servers on loopback: faults, kills, secrets and odd services."""

import json
import random
import signal
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest
from fastapi import HTTPException
from material import command, pictures, save
from PIL import Image
from servers import MLSERVER, ROUTES, Service, digest, mlserver, serve

import copyrisk
from copyrisk.runs.store import Store

IMAGES = pictures(12, size=(32, 32))


def stored(run):
    """The digests of the queries whose answers are in the run."""
    with closing(Store(run / "ledger.sqlite")) as store:
        return [digest(one.query.pixels) for part in store.parts() for one in store.exchanges(part)]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "protocol"), list(enumerate(ROUTES)))
def test_faults_lose_nothing_and_buy_nothing_twice(tmp_path, seed, protocol):
    service, (path, options) = Service(faults=0.4, seed=seed), ROUTES[protocol]
    with serve(service.app) as url:
        endpoint = copyrisk.Endpoint(f"{url}{path}/image", retries=12, backoff=0.001, **options)
        cost = copyrisk.dry_run(endpoint, IMAGES, queries=5, out=tmp_path)
        assert not service.log
        result = copyrisk.audit(endpoint, IMAGES, queries=5, steps=1, out=tmp_path)
        assert len(service.log) > result.total_queries
        assert sorted(service.served().elements()) == sorted(stored(tmp_path))
        assert copyrisk.audit(endpoint, IMAGES, queries=5, steps=1, out=tmp_path) == result
    assert service.served().total() == result.total_queries + 1  # One more showed that the model is the same.
    assert cost.to_send == result.total_queries == 12
    assert (result.verdict, result.warnings) == ("copied", [])
    again = copyrisk.dry_run(endpoint, IMAGES, queries=5, steps=1, out=tmp_path)
    assert again.to_send == again.checks == 1


@pytest.mark.slow
@pytest.mark.skipif(not MLSERVER.exists(), reason="`make test` installs MLServer")
def test_mlserver(tmp_path):
    with mlserver() as url:
        assert copyrisk.audit(f"{url}/enlarge", IMAGES, steps=1, out=tmp_path).verdict == "copied"


@pytest.mark.slow
def test_kills_at_random_moments(tmp_path):
    rng, run = random.Random(0), tmp_path / "run"
    images = save(tmp_path / "images", pictures(60, size=(24, 24)))
    service = Service(latency=0.03, faults=0.1)
    with serve(service.app) as url:
        words = ("audit", f"{url}/bytes/image", "--images", images, "--queries", 48, "--steps", 2, "--out", run)
        words += ("--concurrency", 3, "--backoff", 0.001)
        kept = []
        for how in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, None):
            before = len(service.log)
            with subprocess.Popen(command(*words), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
                moment = before + rng.randint(4, 14)
                while how and len(service.log) < moment and process.poll() is None:
                    time.sleep(0.002)
                if how:
                    time.sleep(rng.uniform(0, 0.03))
                    process.send_signal(how)
                assert b"Traceback" not in process.communicate(timeout=120)[1]
            assert process.returncode == {signal.SIGKILL: -9, signal.SIGINT: 130, None: 0}[how]
            time.sleep(0.1)
            # One stored query shows that the model is the same. The first may also still await its repeat.
            repeated = [call for call in service.log[before:] if call.served and call.image in kept]
            assert len(repeated) <= 2 and len({call.image for call in repeated}) <= 1
            now = stored(run)
            assert set(now) >= set(kept)
            served = sum(call.served for call in service.log[before:]) - bool(repeated)
            assert served - (len(now) - len(kept)) <= (3 if how == signal.SIGKILL else 0)
            kept = now
    assert len(kept) == copyrisk.load(run).total_queries == 61


@pytest.mark.slow
def test_second_process_is_refused(tmp_path):
    images = save(tmp_path / "images", IMAGES)
    refusals = []
    with serve(Service().app) as url:

        def intrude(stage, done):
            if not refusals:
                words = ("audit", f"{url}/bytes/image", "--images", images, "--steps", 1, "--out", tmp_path / "run")
                refusals.append(subprocess.run(command(*words), capture_output=True, text=True, check=False))

        result = copyrisk.audit(f"{url}/bytes/image", images, steps=1, out=tmp_path / "run", progress=intrude)
    assert (refusals[0].returncode, result.verdict) == (2, "copied")
    assert "in use by another" in refusals[0].stderr


@pytest.mark.slow
def test_no_secret_reaches_the_run_or_a_message(tmp_path, cli, monkeypatch):
    images = save(tmp_path / "images", IMAGES)
    service = Service(token="s3cret-token")
    with serve(service.app) as url:
        words = ("audit", f"{url}/bytes/image?key=s3cret-key", "--header", "X-Api-Key: s3cret-header")
        words += ("--images", images, "--steps", 1, "--out", tmp_path / "run", "--json")
        monkeypatch.setenv("COPYRISK_TOKEN", "s3cret-wrong")
        refused = cli(*words)
        assert (refused.code, len(service.log)) == (3, 1)
        monkeypatch.setenv("COPYRISK_TOKEN", "s3cret-token")
        done = cli(*words)
    assert json.loads(done.out)["verdict"] == "copied"
    assert "s3cret" not in refused.err + done.out + done.err
    assert not [path for path in (tmp_path / "run").rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def noisy(pixels):
    return pixels ^ np.random.default_rng().integers(4, size=pixels.shape, dtype=np.uint8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "warning"),
    [(noisy, "same image differently"), (lambda p: np.array(Image.fromarray(p).resize((50, 44))), "resizes")],
)
def test_odd_service_is_reported(tmp_path, model, warning):
    with serve(Service(image=model).app) as url:
        result = copyrisk.audit(copyrisk.Endpoint(f"{url}/bytes/image", backoff=0.001), IMAGES, steps=1, out=tmp_path)
    assert warning in result.report.read_text()
    assert result.fidelity.value > 35


@pytest.mark.slow
def test_first_answer_at_a_wrong_scale_is_replaced(tmp_path):
    calls = []

    def model(pixels):
        calls.append(pixels)
        return (255 - pixels).repeat(1 + (len(calls) > 1), 0).repeat(1 + (len(calls) > 1), 1)

    with serve(Service(image=model).app) as url:
        result = copyrisk.audit(copyrisk.Endpoint(f"{url}/bytes/image", backoff=0.001), IMAGES, steps=1, out=tmp_path)
    assert (result.images.scale, result.verdict) == (2, "copied")


def refusing(count):
    """A model that cannot answer the first so many of the images."""

    def model(pixels):
        if any(np.array_equal(pixels, image) for image in IMAGES[:count]):
            raise HTTPException(422, "no face found")
        return 255 - pixels

    return model


@pytest.mark.slow
def test_a_refused_image_is_named_and_another_takes_its_place(tmp_path):
    with serve(Service(image=refusing(2)).app) as url:
        options = {"test": IMAGES[1:6], "queries": 6, "steps": 1, "out": tmp_path}
        result = copyrisk.audit(f"{url}/bytes/image", [IMAGES[0], *IMAGES[6:]], **options)
    assert (result.verdict, result.queries, len(result.images.tests)) == ("copied", 6, 4)
    assert "no face found" in " ".join(result.warnings)


def test_a_service_that_refuses_everything_is_soon_left_alone(tmp_path):
    service = Service(image=refusing(len(IMAGES)))
    with serve(service.app) as url, pytest.raises(copyrisk.TargetError, match="no face found"):
        copyrisk.audit(f"{url}/bytes/image", IMAGES, steps=1, out=tmp_path)
    assert len(service.log) <= 4
