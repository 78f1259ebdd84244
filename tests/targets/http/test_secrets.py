"""Credentials reach the named origin and nothing else. Options are checked before anything is sent."""

# ruff: noqa: F811

import logging
import subprocess
import sys
import traceback

import pytest
from endpoint_helpers import ask, picture, running, site  # noqa: F401
from fastapi.responses import JSONResponse, RedirectResponse
from servers import Service, hang_up, serve

from copyrisk.errors import InputError, TargetError
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.arguments import parse_headers
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.secrets import public_url
from copyrisk.targets.http.target import HttpTarget

URL = "http://127.0.0.1/model"
PATH_TOKEN = "a81fK2x9Qm4Zp7Lw"
MARKS = ("TOKEN1", "HEADER2", "USER3", "PASS4", "QUERY5", PATH_TOKEN[:8])


def echo(request):
    headers = request.headers
    return f"{headers['authorization']} {headers['x-key']} {request.url.path}?{request.url.query} PASS4@x"


@pytest.mark.parametrize(
    "reply",
    [
        lambda request: JSONResponse({"error": echo(request)}, 401),
        lambda request: JSONResponse({"error": dict(request.query_params)}, 503, {"X-Echo": echo(request)}),
        lambda request: JSONResponse("." * 285 + echo(request), 400),
        lambda request: JSONResponse(f"bad key {request.headers['x-key'][:10]}...", 403),
        lambda request: {echo(request): None},
        lambda request: hang_up(request, echo(request).encode() + b"\r\n\r\n"),
        lambda request: RedirectResponse(str(request.url), 302),
    ],
)
def test_echoed_secrets_are_hidden(site, monkeypatch, caplog, reply):
    monkeypatch.setenv("COPYRISK_TOKEN", "TOKEN1-abcdef")
    caplog.set_level(logging.DEBUG)
    site.answers(reply)
    path, headers = f"/{PATH_TOKEN}/run?key=QUERY5%2Fab", {"X-Key": 'HEADER2-abc"def'}
    target = site.target(path, user="USER3:PASS4%40x@", headers=headers, retries=1)
    with pytest.raises(TargetError) as caught:
        ask(target, picture())
    shown = "".join([*traceback.format_exception(caught.value), caplog.text, repr(target.profile)])
    assert "HTTP Request" in caplog.text or "broke off" in shown
    assert [mark for mark in MARKS if mark in shown] == []
    assert caught.value.__context__ is None and "\n" not in str(caught.value)
    assert site.requests[0].query_params["key"] == "QUERY5/ab"


def test_labels_lose_secrets_and_keep_ordinary_words(site, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN", "hunter")
    site.answers(["cat", "5", "for hunter"])
    assert ask(site.target("/?top=5&hint=cat"), picture()).answer.labels == ("cat", "5", "for ***")


@pytest.mark.parametrize(
    ("token", "headers", "sent"),
    [(" abc\n", {}, "Bearer abc"), ("abc", {"authorization": "Key k"}, "Key k"), ("", {}, "Basic dTpw")],
)
def test_authorization(site, monkeypatch, token, headers, sent):
    monkeypatch.setenv("COPYRISK_TOKEN", token)
    ask(site.target(user="u:p@", headers=headers), picture())
    assert site.service.log[0].headers["authorization"] == sent


def test_broken_token_is_refused_unshown(site, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN", "abc\ndef")
    with pytest.raises(InputError, match=r"^COPYRISK_TOKEN must be ASCII and on one line$"):
        site.target()


def test_redirect_within_the_origin_keeps_image_and_token(site, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN", "abc")
    site.service.token = "abc"
    assert ask(site.target("/multipart/image/", field="upload"), picture()).answer.shape == (24, 40, 3)


def test_redirect_to_another_origin_is_refused(site):
    other = Service()
    with serve(other.app) as url:
        site.answers(RedirectResponse(f"{url}/bytes/image"))
        with pytest.raises(TargetError, match="another origin"):
            ask(site.target(), picture())
    assert (len(site.requests), other.log) == (1, [])


def test_redirect_loop_ends(site):
    site.answers(RedirectResponse("/again"))
    with pytest.raises(TargetError, match="more than 5 times"):
        ask(site.target(), picture())


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss@host:8/a/b?key=1&bare#part", "https://host:8/a/b"),
        (f"https://host/{PATH_TOKEN}/run", "https://host/***/run"),
        ("https://host/123e4567-e89b-12d3-a456-426614174000", "https://host/***"),
        ("https://host/hooks/sk-live-abcdefgh", "https://host/hooks/***"),
        ("https://host/models/swin2SR-classical-sr-x2-64", None),
        ("https://host/v2/models/ResNet50v2FP16x4b8/infer", None),
        ("https://me:pa/ss@host/", "a malformed URL"),
    ],
)
def test_public_url(url, shown):
    assert public_url(url) == (shown or url)


def test_fingerprint_ignores_credentials_and_pace():
    def fingerprint(query="key=a&sigma=2", user="u:p", model="v1", key="a", **options):
        headers = {"X-Api-Key": key, "X-Model": model}
        return Endpoint(f"http://{user}@127.0.0.1/m?{query}", headers=headers, **options).fingerprint

    assert fingerprint() == fingerprint("sigma=2&key=b", "v:q", key="b", rate=3, concurrency=9, retries=0)
    others = [fingerprint("key=a&sigma=4"), fingerprint(model="v2"), fingerprint(answer_path="x")]
    assert len({fingerprint(), *others}) == 4


def test_repr_shows_no_secret():
    assert "SECRET" not in repr(Endpoint("http://u:SECRET@127.0.0.1/?k=SECRET", headers={"K": "SECRET"}))


@pytest.mark.parametrize(
    "options",
    [
        {"url": "ftp://SECRET@127.0.0.1"},
        {"url": "http://u:SECRET/x@127.0.0.1"},
        {"url": "http:///SECRET"},
        {"url": "http://127.0.0.1/?k=SECRET\n"},
        {"protocol": "grpc"},
        {"protocol": "oip"},
        {"protocol": "bytes", "field": "x"},
        {"feed": Feed((0, 255))},
        {"rate": 0},
        {"timeout": float("nan")},
        {"concurrency": 0},
        {"retries": -1},
        {"headers": {"Bearer SECRET": ""}},
        {"headers": {"K": "SECRET\nx"}},
        {"headers": {"Content-Length": "1"}},
    ],
)
def test_bad_options(options):
    with pytest.raises(InputError) as caught:
        Endpoint(**{"url": URL, **options})
    assert "SECRET" not in str(caught.value)


def test_malformed_host():
    with pytest.raises(InputError, match=r"^http://\[v1\.x\]/ is not a valid URL$"):
        HttpTarget(Endpoint("http://[v1.x]/?k=SECRET"))


def test_header_lines():
    assert parse_headers(["A: b:c ", "D:e"]) == {"A": "b:c", "D": "e"}
    with pytest.raises(InputError, match="Name: value"):
        parse_headers(["no colon"])


def test_options_load_without_heavy_libraries():
    code = "import sys, copyrisk.targets.http.options; print({'httpx', 'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
