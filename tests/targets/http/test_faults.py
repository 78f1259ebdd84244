"""The client keeps to its limits, outlasts passing faults, and stops on the rest."""

# ruff: noqa: F811

import asyncio
import gzip
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import numpy as np
import pytest
from endpoint_helpers import ask, picture, running, site  # noqa: F401
from fastapi import Response
from fastapi.responses import StreamingResponse
from servers import FAULTS, ROUTES, digest, enlarge, hang_up

from copyrisk.errors import RefusedQuery, TargetError
from copyrisk.images.write import encode_png
from copyrisk.targets.base import Flag, Reply
from copyrisk.targets.http import client
from copyrisk.targets.http.pattern import NOTES

FIRST_WAS_ODD, RESIZES = NOTES[Flag.REPLACES_FIRST], NOTES[Flag.RESIZED]


def ask_together(target, count, threads=8):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda seed: ask(target, picture(seed)), range(count)))


def image(height, width, channels=3):
    return Response(encode_png(picture(shape=(height, width, channels))))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ROUTES)
def test_seeded_faults_cost_no_answer(site, protocol):
    path, options = ROUTES[protocol]
    site.service.faults = 0.4
    replies = ask_together(site.target(f"{path}/image", retries=12, **options), 60)
    for seed, reply in enumerate(replies):
        np.testing.assert_array_equal(reply.answer, enlarge(picture(seed)))
        assert reply.notes == ()
    assert site.service.served() == {digest(picture(seed)): 1 for seed in range(60)}
    assert {call.fault for call in site.service.log} == {None, *FAULTS}


@pytest.mark.parametrize("fault", [*FAULTS, "408", "500"])
def test_retries_are_bounded(site, fault):
    site.service.script = [fault] * 9
    with pytest.raises(TargetError, match="last of 3 attempts"):
        ask(site.target(retries=2), picture())
    assert len(site.service.log) == 3


def test_timeout_is_retried(site):
    site.service.latency = 5
    with pytest.raises(TargetError, match="last of 2 attempts; raise --timeout"):
        ask(site.target(timeout=0.05, retries=1), picture())


@pytest.mark.parametrize(("status", "hint"), [(401, "COPYRISK_TOKEN"), (403, "--header"), (404, "the URL")])
def test_refusal_stops_every_thread(site, status, hint):
    site.service.script = ["503", str(status)]
    target = site.target(backoff=600, concurrency=1)
    with ThreadPoolExecutor(2) as pool:
        errors = [future.exception() for future in [pool.submit(ask, target, picture()) for _ in range(5)]]
    assert all(isinstance(error, TargetError) and f"{status}" in str(error) for error in errors)
    assert hint in str(errors[0]) and "injected" in str(errors[0])
    assert len(site.service.log) == 2


@pytest.mark.parametrize("status", [400, 413, 415, 422])
def test_a_refused_image_is_not_sent_again_and_stops_no_other(site, status):
    site.service.script = [str(status)]
    target = site.target()
    with pytest.raises(RefusedQuery, match=f"{status}.*injected"):
        ask(target, picture())
    assert ask(target, picture(1)).answer.shape == (24, 40, 3)
    assert len(site.service.log) == 2


@pytest.mark.parametrize("nothing", [{"error": "no face"}, []])
def test_no_answer_with_status_200_is_a_refusal_once_others_were_answered(site, nothing):
    site.answers("cat", nothing, "dog")
    target = site.target()
    ask(target, picture())
    with pytest.raises(RefusedQuery, match="no answer to the image"):
        ask(target, picture(1))
    assert ask(target, picture(2)).answer.labels == ("dog",)


def test_a_busy_service_is_asked_one_query_at_a_time(site):
    busy = asyncio.Lock()

    async def one_at_a_time(request):
        if busy.locked():
            return Response(status_code=409)
        async with busy:
            await asyncio.sleep(0.05)
        return "cat"

    site.answers(one_at_a_time)
    assert len(ask_together(site.target(retries=3), 8)) == 8
    assert len(site.requests) <= 8 + 3


def test_stop_wakes_waiting_calls_and_keeps_the_answer_in_flight(site):
    site.service.latency = 0.2
    target = site.target(rate=0.001)
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(ask, target, picture()) for _ in range(3)]
        wait_until(lambda: site.service.log)
        target.stop()
    assert sorted(type(future.exception()).__name__ for future in futures) == ["NoneType"] + ["TargetError"] * 2
    assert len(site.service.log) == 1


def test_names_itself_and_keeps_to_concurrency(site):
    site.service.latency = 0.02
    ask_together(site.target(concurrency=3, headers={"user-agent": "team-x"}), 12)
    assert 1 < site.service.most_at_once <= 3
    assert all(call.headers["user-agent"].startswith("copyrisk/0") for call in site.service.log)


def test_rate_counts_retries(site):
    site.service.script = ["503"] * 4
    target = site.target(rate=40)
    start = time.monotonic()
    ask_together(target, 8)
    assert site.service.log[11].time - start >= 11 / 40


@pytest.mark.slow
def test_retry_after_pauses_every_thread(site):
    site.service.script, site.service.retry_after = ["429"], "1"
    ask_together(site.target(concurrency=1), 4)
    first, *later = site.service.log
    assert len(later) == 4 and all(call.time - first.time >= 1 for call in later)


@pytest.mark.parametrize("value", ["86400", formatdate(time.time() + 86400, usegmt=True)], ids=["seconds", "date"])
def test_absurd_retry_after_stops(site, value):
    site.service.script, site.service.retry_after = ["429"], value
    with pytest.raises(TargetError, match=r"pause of 8\d{4} s"):
        ask(site.target(), picture())
    assert len(site.service.log) == 1


@pytest.mark.parametrize("value", ["soon", "-3", "Mon, 01 Jan 99999 00:00:00 GMT", formatdate(0, usegmt=True)])
def test_useless_retry_after_is_an_ordinary_retry(site, value):
    site.service.script, site.service.retry_after = ["429"], value
    assert ask(site.target(), picture()).answer.shape == (24, 40, 3)


def test_announced_size_is_refused_unread(site):
    site.answers(lambda request: hang_up(request, b"HTTP/1.1 200 OK\r\nContent-Length: 999999999\r\n\r\n"))
    with pytest.raises(TargetError, match="limit of 256 MiB"):
        ask(site.target(), picture())
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        lambda _: StreamingResponse(iter([bytes(1 << 19)] * 4)),
        lambda _: Response(gzip.compress(bytes(1 << 21)), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_streamed_and_compressed_sizes_are_limited(site, monkeypatch, reply):
    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 1 << 20)
    site.answers(reply)
    with pytest.raises(TargetError, match="limit of 1 MiB"):
        ask(site.target(), picture())


def test_gzip_is_read_and_a_cut_one_retried(site):
    packed = gzip.compress(b'"cat"')
    site.answers(*(Response(body, headers={"Content-Encoding": "gzip"}) for body in (packed[:-4], packed)))
    assert ask(site.target(), picture()).answer.labels == ("cat",)
    assert len(site.requests) == 2


@pytest.mark.parametrize("odd", [image(12, 20), image(24, 41), "cat", Response("<html>")])
def test_a_break_in_the_pattern_is_retried_after_a_restart(site, odd):
    site.answers(odd, image(24, 40, channels=1))
    target = site.target()
    target.expect(picture(), Reply(enlarge(picture())))
    reply = ask(target, picture(1))
    assert (reply.answer.shape, reply.notes, len(site.requests)) == ((24, 40, 1), (), 2)


def test_a_change_in_the_number_of_scores_is_retried(site):
    site.answers([0.5, 0.25, 0.25], [0.5, 0.25], [0.5, 0.25, 0.25])
    assert [len(reply.answer.scores) for reply in ask_together(site.target(), 2, threads=1)] == [3, 3]


def test_one_fault_twice_does_not_overturn_a_proven_size(site):
    site.answers(image(24, 40), image(24, 40), image(9, 9), image(9, 9), image(24, 40))
    replies = ask_together(site.target(), 3, threads=1)
    assert {(reply.answer.shape, reply.notes) for reply in replies} == {((24, 40, 3), ())}


def test_odd_first_answer_is_not_returned(site):
    site.answers(image(23, 40), image(24, 40))
    replies = ask_together(site.target(), 3, threads=1)
    assert {(reply.answer.shape, reply.notes) for reply in replies} == {((24, 40, 3), ())}
    assert len(site.requests) == 4


def test_first_answer_at_another_whole_scale_is_outvoted(site):
    site.answers(image(12, 20), image(24, 40))
    replies = ask_together(site.target(), 4, threads=1)
    assert [reply.notes for reply in replies] == [(), (FIRST_WAS_ODD,), (), ()]
    assert len(site.requests) == 5


@pytest.mark.parametrize("first_side", [16, 20])
def test_a_service_that_resizes_costs_one_more_request(site, first_side):
    site.answers(image(32, 32))
    target = site.target()
    queries = [picture(shape=(side, side, 3)) for side in (first_side, 8, 50, 50)]
    replies = [ask(target, query) for query in queries]
    assert [reply.notes for reply in replies[1:]] == [(RESIZES,)] * 3
    assert len(site.requests) == 5
    resumed = site.target()
    resumed.expect(queries[1], replies[1])
    assert ask(resumed, picture()).notes == (RESIZES,)
    assert len(site.requests) == 6
