"""Services that start a job for a query, which is polled until it ends."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import Any
from urllib.parse import quote

import httpx

from copyrisk.images.pixels import Pixels
from copyrisk.targets.base import Jobs, Reply
from copyrisk.targets.http.client import MAX_RETRY_AFTER, Client, Response, resolved, retry_after
from copyrisk.targets.http.faults import Fault, Gone, Refused, Rejected, Unreadable, outline
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.paths import follow

MAX_POLL_INTERVAL = 5
STATE_KEYS = ("status", "state", "task_status", "job_status")
LINK_HEADERS = ("Operation-Location", "Location")
LINK_PATHS = ("urls.get", "status_url", "statusUrl", "poll_url", "polling_url", "location", "result_url", "url")
STILL_WORKING = re.compile(rb'\s*"?(pending|processing|queued|null|)"?\s*', re.IGNORECASE)  # as a whole body
Read = Callable[[Response], Reply]


class Cancelled(Refused):
    """A job was ended for a reason other than its image."""


class State(Enum):
    """Each value matches the words that services have for it, in small letters and without separators."""

    PENDING = "in(progress|queue)|notstarted|pending|processing|queued|running|start(ed|ing)|submitted"
    FAILED = "error|errored|failed|failure"
    CANCELLED = "aborted|cancell?ed|revoked"
    DONE = "|completed?|done|finished|ok|ready|succeeded|success(ful)?"
    UNKNOWN = ".*"


class Poller:
    """Takes a query from its request to its answer, by way of a job if the service starts one."""

    def __init__(self, endpoint: Endpoint, client: Client) -> None:
        self._endpoint, self._client = endpoint, client
        self.jobs: Jobs | None = None

    def prepare(self, query: Pixels, request: Callable[[], Response], read: Read) -> Callable[[], Reply]:
        """A function that makes one attempt at the query. The first takes up a stored job, if the service has it."""
        stored = self.jobs.get(query) if self.jobs is not None else None

        def attempt() -> Reply:
            nonlocal stored
            job, stored = stored, None
            try:
                if job:
                    with suppress(Gone):
                        return self._poll(httpx.URL(self._client.secrets.reveal(job)), read)
                return self._start(query, request(), read)
            except (Rejected, Cancelled):
                self._store(query, None)
                raise

        return attempt

    def _start(self, query: Pixels, response: Response, read: Read) -> Reply:
        elsewhere = "Location" in response.headers and (response.status == 303 or not response.body)
        if not (self._state(response) is State.PENDING or elsewhere or self._endpoint.poll):
            return read(response)
        job = resolved(response.url, self._link(response))
        self._store(query, self._client.secrets.conceal(str(job)))
        self._client.sleep(min(retry_after(response.headers), MAX_RETRY_AFTER))
        return self._poll(job, read)

    def _poll(self, job: httpx.URL, read: Read) -> Reply:
        """A job gets as long as all the attempts at a plain request would."""
        patience = self._endpoint.timeout * (self._endpoint.retries + 1)
        deadline, interval = time.monotonic() + patience, self._endpoint.backoff
        while True:
            response = self._client.fetch(job)
            state = State.PENDING if STILL_WORKING.fullmatch(response.body) else self._state(response)
            if state is State.DONE:
                return read(response)
            if state is State.UNKNOWN:
                with suppress(Unreadable):
                    return read(response)
            wait = max(interval, retry_after(response.headers))
            if time.monotonic() + wait > deadline:
                hint = "repeat the command to go on waiting for it, or raise --timeout"
                raise Fault(f"did not finish a job within {patience:g} s", outline(response.json or {}), hint)
            self._client.sleep(wait)
            interval = min(1.5 * interval, MAX_POLL_INTERVAL)

    def _state(self, response: Response) -> State:
        """A job that ended without an answer is a fault, even with status 200."""
        state = state_of(response.json, self._endpoint.answer_path)
        if state is State.FAILED:
            raise Rejected("failed on the image", failure(response.json), "check --field and --send")
        if state is State.CANCELLED:
            raise Cancelled("cancelled a job", failure(response.json), "repeat the command to start another")
        return State.PENDING if response.status == 202 else state

    def _link(self, response: Response) -> str:
        document = response.json
        with suppress(KeyError):
            if template := self._endpoint.poll:
                return re.sub(r"\{(.+?)\}", lambda path: quote(str(follow(document, path[1])), ":/?=&%"), template)
            links = [response.headers.get(name) for name in LINK_HEADERS] + [at(document, path) for path in LINK_PATHS]
            if link := next((link for link in links if link and isinstance(link, str)), None):
                return link
        hint = "give its address with --poll, as in --poll '/jobs/{id}', where {id} is a key of that reply"
        raise Refused("started a job, and did not say where to poll it", outline(document), hint)

    def _store(self, query: Pixels, job: str | None) -> None:
        if self.jobs is not None:
            self.jobs.set(query, job)


def state_of(document: Any, answer_path: str | None) -> State:
    """A classifier's own word may be `running` or `failed`: at `answer_path`, or beside a label and no error."""
    if not isinstance(document, dict) or (document.get("label") and not failure(document)):
        return State.DONE
    if isinstance(done := document.get("done"), bool):
        return State.PENDING if not done else State.FAILED if document.get("error") else State.DONE
    words = (document.get(key) for key in STATE_KEYS if key != answer_path)
    word = re.sub("[^a-z]", "", next((word.lower() for word in words if isinstance(word, str)), ""))
    return next(state for state in State if re.fullmatch(state.value, word))


def failure(document: dict[str, Any]) -> str:
    return str(next(filter(None, map(document.get, ("error", "detail", "message"))), ""))


def at(document: Any, path: str) -> Any:
    with suppress(KeyError):
        return follow(document, path)
    return None
