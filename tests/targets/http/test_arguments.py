"""Constants and the other options of a URL: on the command line, in the fingerprint, and as secrets."""

# ruff: noqa: F811

from collections import defaultdict

import pytest
from endpoint_helpers import ask, picture, running, site  # noqa: F401
from fastapi.responses import JSONResponse

from copyrisk.cli.endpoint import with_endpoint
from copyrisk.errors import InputError, TargetError
from copyrisk.targets.http.arguments import endpoint_words
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.origin import Origin

URL = "https://a.invalid/model"
DIGEST = "5c7d5dc6dd8bf75c1acaa8565735e7986bc5b66206b55cca93cb72c9bf15ccaa"


def parsed(**options):
    return with_endpoint(URL, defaultdict(lambda: None, options))


def test_values_are_typed_in_json_and_stay_text_in_a_form():
    lines = ["a=2", "b=1.50", 'c="2"', "d=true", "e=x=y", "f=[1]", "g=1e999"]
    typed = {"a": 2, "b": 1.5, "c": "2", "d": True, "e": "x=y", "f": [1], "g": "1e999"}
    assert parsed(protocol="json", send=lines).send == typed
    assert parsed(send=lines).send == dict(line.split("=", 1) for line in lines)


@pytest.mark.parametrize("protocol", ["json", "multipart"])
def test_the_words_repeat_the_options(protocol):
    lines = ["a=2", 'b="2"', "c=text", f"version={DIGEST}"]
    words = list(endpoint_words(parsed(protocol=protocol, send=[*lines, "api_key=abc"], allow_host=["b.invalid"])))
    constants = [word for line in [*lines, "api_key=..."] for word in ("--send", line)]
    assert words == [URL, "--protocol", protocol, *constants, "--allow-host", "b.invalid"]


def test_the_fingerprint_covers_constants_but_not_credentials():
    def fingerprint(allow_hosts=(), **changes):
        send = {"scale": 2, "version": DIGEST, "chroma_key": "green", "auth": {"token": "old-secret"}} | changes
        return Endpoint(URL, "json", send=send, allow_hosts=allow_hosts).fingerprint

    assert fingerprint() == fingerprint(["b.invalid"], auth={"token": "new-secret"})
    others = [fingerprint(scale=4), fingerprint(version=DIGEST[::-1]), fingerprint(chroma_key="blue")]
    assert len({fingerprint(), Endpoint(URL, "json").fingerprint, *others}) == 5


def test_an_echoed_constant_is_hidden_if_it_is_a_secret(site):
    async def echo(request):
        return JSONResponse(await request.json(), 400)

    site.answers(echo)
    with pytest.raises(TargetError, match=r'"mode":"fast","key":"\*\*\*"'):
        ask(site.target(field="z", send={"a.mode": "fast", "a.key": "hunter"}), picture(shape=(1, 1, 3)))


@pytest.mark.parametrize(
    "options",
    [
        {"send": ["SECRET"]},
        {"send": ["=SECRET"]},
        {"send": ["a=SECRET", "a=2"]},
        {"send": ["file=SECRET"]},
        {"send": ["a=SECRET"], "protocol": "bytes"},
        {"encoding": "numbers", "protocol": "multipart"},
        {"api_name": "/predict", "protocol": "json"},
        {"allow_host": ["https://b.invalid/SECRET"]},
        {"allow_host": ["b.invalid:99999"]},
    ],
)
def test_bad_options(options):
    with pytest.raises(InputError) as caught:
        parsed(**options)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("allowed", "matches"),
    [
        ("a.b.invalid", True),
        ("*.b.invalid", True),
        ("A.b.invalid:443", True),
        ("b.invalid", False),
        ("a.b.invalid:1", False),
    ],
)
def test_allowed_hosts(allowed, matches):
    assert Origin.of("https://a.b.invalid/file").matches(allowed) == matches
