"""COPYRISK_TOKEN goes to one origin, and in clear only to loopback. No test here connects to any other address."""

# ruff: noqa: F811

import pytest
from endpoint_helpers import ask, picture, running, site  # noqa: F401
from servers import Service, serve
from sweep_helpers import project  # noqa: F401

from copyrisk.errors import InputError
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.token import check_one_origin, token_for


@pytest.fixture
def token(site, project, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN", "made-up")
    monkeypatch.delenv("COPYRISK_TOKEN_ORIGIN", raising=False)
    return "made-up"


@pytest.mark.parametrize("url", ["http://127.0.0.9:1", "http://LOCALHOST/m", "http://[::1]:1", "https://a.invalid"])
def test_it_goes_over_https_or_to_loopback(token, url):
    assert token_for(Endpoint(url)) == token


@pytest.mark.parametrize("host", ["a.invalid", "192.0.2.1", "127.0.0.1.invalid", "localhost@a.invalid"])
def test_it_does_not_go_in_clear_to_another_machine(token, host):
    with pytest.raises(InputError, match="unencrypted"):
        token_for(Endpoint(f"http://{host}/m"))
    assert token_for(Endpoint(f"http://{host}/m", headers={"Authorization": "Key k"})) == ""


def test_a_named_origin_is_matched_by_scheme_host_and_port(token, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN_ORIGIN", "https://A.invalid:443/")
    urls = ["https://a.invalid/m", "https://a.invalid:8443/m", "http://a.invalid/m", "https://b.a.invalid/m"]
    assert [token_for(Endpoint(url)) for url in urls] == [token, "", "", ""]
    monkeypatch.setenv("COPYRISK_TOKEN_ORIGIN", "a.invalid")
    with pytest.raises(InputError, match="must look like"):
        token_for(Endpoint(urls[0]))


def test_two_paths_are_one_origin(token):
    endpoints = [Endpoint("https://a.invalid/one"), Endpoint("https://a.invalid:443/two")]
    check_one_origin(endpoints)
    with pytest.raises(InputError, match="there are 2"):
        check_one_origin([*endpoints, Endpoint("https://b.invalid/one")])


def test_a_proxy_does_not_see_a_request_to_loopback(token, site, monkeypatch):
    site.answers("the proxy")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", site.url)
    service = Service(token=token)
    with serve(service.app) as site.url:
        ask(site.target(), picture())
    assert (len(service.log), site.requests) == (1, [])


@pytest.mark.slow
def test_a_sweep_over_two_services_needs_the_one_named(token, site, project, cli, monkeypatch):
    other = Service(image=lambda pixels: pixels // 2)
    site.service.image, site.service.token = other.image, token
    with serve(other.app) as url:
        file = project.file(f"target = ['{site.url}/bytes/image', '{url}/bytes/image']")
        said = cli("sweep", file, "--out", project.out)
        assert said.code == 2 and "COPYRISK_TOKEN_ORIGIN=http://127.0.0.1:" in said.err
        assert site.service.log == other.log == []
        monkeypatch.setenv("COPYRISK_TOKEN_ORIGIN", site.url)
        assert cli("sweep", file, "--out", project.out).code == 0
    assert other.log and not any("authorization" in call.headers for call in other.log)
