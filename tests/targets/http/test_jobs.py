"""Answers that lie behind a link, or come from a job that must be polled."""

# ruff: noqa: F811

import numpy as np
import pytest
from endpoint_helpers import ask, picture, running, site  # noqa: F401
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from servers import digest, serve

from copyrisk.errors import RefusedQuery, TargetError
from copyrisk.images.write import encode_png

ANSWER = picture(1)
FILE = Response(encode_png(ANSWER))
ACCEPTED = JSONResponse({"name": "job 1"}, 202, {"Location": "/jobs/1"})
BUSY = Response(status_code=202)


class Jobs(dict):
    def get(self, query):
        return super().get(digest(query))

    def set(self, query, job):
        self[digest(query)] = job


def asked(site):
    return [f"{request.method} {request.url.path}" for request in site.requests]


def keeping(jobs, target):
    target.keep_jobs_in(jobs)
    return target


@pytest.fixture(scope="module")
def elsewhere():
    """A second origin that serves `FILE`: its URL, and the headers that it has seen."""
    app, seen = FastAPI(), []

    @app.get("/file.png")
    def file(request: Request):
        seen.append((dict(request.headers), request.url.query))
        return FILE

    with serve(app) as url:
        yield url, seen


@pytest.mark.parametrize(
    ("replies", "options"),
    [
        (["/files/1", FILE], {}),
        ([{"url": "/files/1", "seconds": 0.5}, FILE], {}),
        ([{"a": "/wrong", "b": ["/files/1"]}, FILE], {"answer_path": "b"}),
        ([{"a": 1, "b": "/more"}, {"c": 1, "d": "/files/1"}, FILE], {"answer_path": "b.d"}),
        (["/moved", RedirectResponse("/files/1", 302), FILE], {}),
        (["/files/1", Response(status_code=503), FILE], {}),
        ([RedirectResponse("/files/1", 303), FILE], {}),
        ([Response(status_code=201, headers={"Location": "/files/1"}), FILE], {}),
        ([ACCEPTED, BUSY, Response(status_code=503), RedirectResponse("/files/1", 303), FILE], {}),
        ([ACCEPTED, {"status": "IN_PROGRESS"}, {"status": "warming"}, {"status": "ok", "url": "/files/1"}, FILE], {}),
        ([JSONResponse({"status_url": "/files/1"}, 202), "pending", Response(status_code=204), FILE], {}),
        ([{"job": {"id": 1}}, {"done": False}, FILE], {"poll": "/files/{job.id}"}),
    ],
)
def test_the_answer_is_fetched_and_bought_once(site, replies, options):
    site.answers(*replies)
    np.testing.assert_array_equal(ask(site.target(**options), picture()).answer, ANSWER)
    assert [request.method for request in site.requests] == ["POST"] + ["GET"] * (len(replies) - 1)
    assert asked(site)[-1] == "GET /files/1"


def test_a_link_that_keeps_failing_buys_no_second_answer(site):
    site.answers("/files/1", Response(status_code=503))
    with pytest.raises(TargetError, match=r"/files/1, which answered 503.*last of 3 attempts"):
        ask(site.target(retries=2), picture())
    assert asked(site) == ["POST /bytes/image"] + ["GET /files/1"] * 3


def test_links_on_the_same_origin_get_the_credentials(site, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN", "made-up")
    site.answers("/files/1?size=2", FILE)
    ask(site.target("/?key=k&sigma=3"), picture())
    assert site.requests[1].headers["authorization"] == "Bearer made-up"
    assert dict(site.requests[1].query_params) == {"size": "2", "key": "k"}


@pytest.mark.parametrize("way", ["link", "redirect", "job"])
def test_another_origin_needs_leave_and_gets_no_credentials(site, elsewhere, monkeypatch, way):
    monkeypatch.setenv("COPYRISK_TOKEN", "made-up")
    url, seen = elsewhere
    link, host, cookie = f"{url}/file.png?sig=signed", url.removeprefix("http://"), {"Set-Cookie": "session=made-up"}
    first = {
        "link": JSONResponse(link, headers=cookie),
        "redirect": JSONResponse("/files/1", headers=cookie),
        "job": Response(status_code=202, headers={"Location": link, **cookie}),
    }
    site.answers(lambda request: first[way] if request.method == "POST" else RedirectResponse(link))
    options = {"path": "/?key=made-up", "headers": {"X-Key": "made-up"}}
    seen.clear()
    with pytest.raises(TargetError, match=f"--allow-host {host}$") as caught:
        ask(site.target(**options, allow_hosts=[site.url.removeprefix("http://")]), picture())
    assert seen == [] and "signed" not in str(caught.value)
    np.testing.assert_array_equal(ask(site.target(**options, allow_hosts=[host]), picture()).answer, ANSWER)
    assert len(seen) == 1 and "made-up" not in str(seen) and seen[0][1] == "sig=signed"


@pytest.mark.parametrize("status", [200, 202])
def test_a_job_without_an_address_stops_at_once(site, status):
    site.answers(JSONResponse({"name": "operations/1", "done": False}, status))
    with pytest.raises(TargetError, match=r"keys name, done.*--poll"):
        ask(site.target(), picture())
    assert len(site.requests) == 1


def test_a_stored_job_holds_no_secret_and_is_polled_with_the_new_ones(site, monkeypatch):
    def accepted(request):
        location = f"{request.url.path}/jobs/1?{request.url.query}&t={request.headers['authorization'][7:]}"
        return Response(status_code=202, headers={"Location": location})

    jobs = Jobs()
    monkeypatch.setenv("COPYRISK_TOKEN", "old-token")
    site.answers(accepted, Response(status_code=401), FILE)
    with pytest.raises(TargetError, match="401"):
        ask(keeping(jobs, site.target("/key-old-in-path?key=old-key")), picture())
    assert "/jobs/1" in jobs.get(picture()) and "old" not in jobs.get(picture())
    monkeypatch.setenv("COPYRISK_TOKEN", "new-token")
    reply = ask(keeping(jobs, site.target("/key-new-in-path?key=new-key")), picture())
    np.testing.assert_array_equal(reply.answer, ANSWER)
    assert asked(site)[2:] == ["GET /key-new-in-path/jobs/1"]
    assert site.requests[2].url.query == "key=new-key&t=new-token"


def test_a_slow_job_is_kept_and_one_that_the_service_has_lost_is_started_again(site):
    jobs = Jobs()
    site.answers(ACCEPTED, Response(status_code=202, headers={"Retry-After": "9999"}), Response(status_code=404), FILE)
    with pytest.raises(TargetError, match="did not finish a job within 720 s"):
        ask(keeping(jobs, site.target()), picture())
    ask(keeping(jobs, site.target()), picture())
    assert asked(site) == ["POST /bytes/image", "GET /jobs/1", "GET /jobs/1", "POST /bytes/image"]


@pytest.mark.parametrize(("state", "refusal"), [("failed", True), ("canceled", False)])
def test_a_job_that_ends_without_an_answer_is_forgotten(site, state, refusal):
    jobs = Jobs()
    site.answers(ACCEPTED, {"status": state, "error": "the reason"})
    with pytest.raises(TargetError, match="the reason") as caught:
        ask(keeping(jobs, site.target()), picture())
    assert isinstance(caught.value, RefusedQuery) == refusal and list(jobs.values()) == [None]
