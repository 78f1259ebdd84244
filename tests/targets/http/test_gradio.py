"""Against a real Gradio app."""

import os
import sys
from contextlib import ExitStack, closing

import numpy as np
import pytest
from endpoint_helpers import ask, picture
from fastapi import FastAPI
from servers import LABELS, gradio_app, serve

from copyrisk.errors import InputError, RefusedQuery, TargetError
from copyrisk.targets.http.client import Client
from copyrisk.targets.http.files import COMPRESSES
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.target import HttpTarget

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url():
    with gradio_app() as found:
        yield found


@pytest.fixture
def connect(url, monkeypatch):
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    with ExitStack() as stack:
        yield lambda at=url, **options: stack.enter_context(
            closing(HttpTarget(Endpoint(at, "gradio", backoff=0.001, **options)))
        )


def test_pictures_with_a_constant_and_a_refusal(connect):
    target = connect(api_name="/dim", send={"divisor": 4})
    with pytest.raises(RefusedQuery, match="nothing to see"):
        ask(target, 0 * picture())
    np.testing.assert_array_equal(ask(target, picture()).answer, picture() // 4, strict=True)


def test_labels_come_with_all_their_scores(connect):
    prediction, means = ask(connect(field="photo"), picture()).answer, picture().mean(axis=(0, 1))
    scores = dict(zip(prediction.labels, prediction.scores, strict=True))
    assert [scores[label] for label in LABELS] == pytest.approx(means / means.sum())


def test_the_app_gets_our_token_and_name_and_not_the_hubs_token(connect, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN", "made-up")
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    target = connect(api_name="inspect", send={"caption": "hello"}, answer_path="1")
    assert ask(target, picture()).answer.labels == ("hello", "True", "True", "False")


def test_the_default_format_is_lossy(connect):
    assert ask(connect(api_name="inspect", send={"caption": ""}, answer_path="0"), picture()).notes == (COMPRESSES,)


def test_its_requests_count_towards_the_rate(connect, monkeypatch):
    turns = []
    monkeypatch.setattr(Client, "wait_turn", lambda client: turns.append(client))
    target = connect(api_name="classify")
    target.describe()
    before = len(turns)
    ask(target, picture())
    assert before >= 2 and len(turns) - before >= 3  # the upload, the call, and the stream of events


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({}, "--api-name /dim --field image; --api-name /classify --field photo"),
        ({"api_name": "dim", "send": {"divisr": 2}}, "has no --send divisr.*takes divisor"),
        ({"api_name": "inspect"}, "needs --send caption"),
        ({"api_name": "inspect", "send": {"caption": "x"}}, "0: picture, 1: seen.*--answer-path"),
    ],
)
def test_a_wrong_option_shows_before_any_query(connect, options, says):
    with pytest.raises(TargetError, match=says):
        connect(**options).describe()


def test_another_kind_of_server_gets_one_line_and_analytics_are_off(connect, monkeypatch):
    monkeypatch.delenv("GRADIO_ANALYTICS_ENABLED")
    with serve(FastAPI()) as other, pytest.raises(TargetError, match=r"404.*check the URL"):
        connect(other).describe()
    assert os.environ["GRADIO_ANALYTICS_ENABLED"] == "False"


def test_the_extra_is_named(connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio_client", None)
    with pytest.raises(InputError, match=r"pip install '\.\[gradio\]'"):
        connect()
