"""Whole audits of a FastAPI service that takes constants, starts jobs, refuses an image and pads."""

import shlex

import numpy as np
import pytest
from fastapi import FastAPI, Form, HTTPException, Request, Response, UploadFile
from material import pictures, save
from servers import Service, digest, serve

import copyrisk
from copyrisk.images.read import decode
from copyrisk.images.write import encode_png

pytestmark = pytest.mark.slow
IMAGES = pictures(12, size=(48, 48))
KEY = "made-up-secret"


class Dimmer:
    """It starts a job for each image, and puts the caller's key in the job's address."""

    def __init__(self):
        self.started, self.answers, self.polled = [], [], []
        self.refused_request, self.refused, self.broken_job = None, [], None
        self.app = FastAPI()
        self.app.post("/dim")(self.start)
        self.app.get("/jobs/{job}")(self.poll)

    async def start(self, file: UploadFile, divisor: int = Form(), api_key: str = Form()):
        image = decode(await file.read(), "the image")
        if digest(image) in self.refused or (len(self.started) == self.refused_request and not self.refused):
            self.refused.append(digest(image))
            raise HTTPException(422, f"no face found for {api_key}")
        self.started.append(digest(image))
        self.answers.append(encode_png(image // divisor))
        return Response(status_code=202, headers={"Location": f"/jobs/{len(self.started) - 1}?key={api_key}"})

    def poll(self, job: int, request: Request):
        if request.query_params["key"] != KEY or job == self.broken_job:
            raise HTTPException(403)
        self.polled.append(job)
        return Response(self.answers[job]) if self.polled.count(job) > 1 else Response(status_code=202)


@pytest.fixture
def dimmer():
    service = Dimmer()
    with serve(service.app) as url:
        service.url = f"{url}/dim"
        yield service


def endpoint(dimmer):
    return copyrisk.Endpoint(dimmer.url, send={"divisor": 2, "api_key": KEY}, concurrency=1, backoff=0.001)


def holds_key(folder):
    return any(KEY.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_resumed_run_polls_its_stored_job(dimmer, tmp_path, cli):
    words = ["audit", dimmer.url, "--send", "divisor=2", "--send", f"api_key={KEY}", "--backoff", 0.001]
    save(tmp_path / "images", IMAGES)
    words += ["--concurrency", 1, "--images", tmp_path / "images", "--steps", 1, "--out", tmp_path / "run"]
    dimmer.broken_job = 3
    assert cli(*words).code == 3 and not holds_key(tmp_path / "run")
    dimmer.broken_job = None
    assert cli(*words).code == 0
    assert dimmer.started.count(dimmer.started[3]) == 1 and 3 in dimmer.polled
    result = copyrisk.load(tmp_path / "run")
    assert result.verdict == "copied" and not holds_key(result.run)
    assert {"divisor=2", "api_key=..."} <= set(shlex.split(result.command))


@pytest.mark.parametrize("request_number", [0, 3, 8], ids=["first", "test", "attack"])
def test_a_refused_image_is_named_and_not_sent_again(dimmer, tmp_path, request_number):
    dimmer.refused_request = request_number
    result = copyrisk.audit(endpoint(dimmer), IMAGES, queries=4, steps=1, out=tmp_path)
    assert result.verdict == "copied" and len(dimmer.refused) == 1
    assert any("no face found" in warning for warning in result.warnings) and not holds_key(tmp_path)


def test_a_wrong_option_stops_after_three_images(dimmer, tmp_path):
    with pytest.raises(copyrisk.TargetError, match=r"3 images were refused.*divisor"):
        copyrisk.audit(copyrisk.Endpoint(dimmer.url, field="file"), IMAGES, out=tmp_path)


def test_a_sweep_tells_targets_apart_by_their_constants(dimmer, tmp_path):
    save(tmp_path / "images", IMAGES)
    targets = ", ".join(
        f"{{ url = '{dimmer.url}', backoff = 0.001, send = {{ divisor = {divisor}, api_key = '{KEY}' }} }}"
        for divisor in (2, 3)
    )
    (tmp_path / "grid.toml").write_text(f"images = 'images'\nsteps = 1\ntarget = [{targets}]")
    table = copyrisk.sweep(tmp_path / "grid.toml", tmp_path / "out")
    assert [table.texts(row)["verdict"] for row in table.rows] == ["copied", "copied"]
    assert all(f"divisor={divisor}" in table.csv.read_text() for divisor in (2, 3))
    assert not holds_key(tmp_path / "out")


def test_a_service_that_pads_scores_like_one_that_does_not(tmp_path):
    def fidelity(model):
        with serve(Service(image=model).app) as url:
            images = pictures(8, size=(50, 45))
            return copyrisk.audit(f"{url}/bytes/image", images, steps=1, out=tmp_path / model.__name__).fidelity.value

    def plain(image):
        return image // 2

    def padded(image):
        return np.pad(plain(image), [(0, -len(image) % 32), (0, -image.shape[1] % 32), (0, 0)], mode="reflect")

    assert fidelity(padded) == fidelity(plain) > 50
