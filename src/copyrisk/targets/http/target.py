"""A model behind a URL."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.targets.base import Jobs, Prediction, Profile, Reply, Target
from copyrisk.targets.http.answers import AnswerReader
from copyrisk.targets.http.client import Client
from copyrisk.targets.http.faults import Busy, NoAnswer, Passing, Rejected, Unreadable
from copyrisk.targets.http.gate import Gate
from copyrisk.targets.http.gradio import Gradio
from copyrisk.targets.http.jobs import Poller
from copyrisk.targets.http.oip import Oip
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.pattern import Pattern, Size
from copyrisk.targets.http.secrets import public_url
from copyrisk.targets.http.tf_serving import TfServing
from copyrisk.targets.http.upload import Cog, Json, Multipart, Upload
from copyrisk.targets.padding import Padding, find_padding

CROPPED = "The service pads images and returns the padding too. Its answers were cropped back."


class Service(Protocol):
    """One way of asking. `PROTOCOLS` has each."""

    def describe(self, profile: Profile) -> Profile: ...

    def prepare(self, query: Pixels, ranges: Ranges, reader: AnswerReader) -> Callable[[], Reply]:
        """A function that makes one attempt at the query."""
        ...


PROTOCOLS: dict[str, Callable[[Endpoint, Client, Poller], Service]] = {
    "bytes": Upload,
    "multipart": Multipart,
    "json": Json,
    "cog": Cog,
    "tf-serving": TfServing,
    "oip": Oip,
    "gradio": Gradio,
}


class HttpTarget(Target):
    """Sends nothing before `describe` or `ask`, and nothing more after a `TargetError` other than `RefusedQuery`."""

    def __init__(self, endpoint: Endpoint) -> None:
        name = public_url(endpoint.url)
        self.profile = Profile(name, endpoint.fingerprint, concurrency=endpoint.concurrency, remote=True)
        self._endpoint, self._client = endpoint, Client(endpoint)
        self._poller = Poller(endpoint, self._client)
        self._protocol = PROTOCOLS[endpoint.resolved_protocol](endpoint, self._client, self._poller)
        self._under_way = Gate(range(endpoint.concurrency), rate=None)  # A query may span several requests.
        self._pattern = Pattern(attempts=endpoint.retries + 1)
        self._padding: Padding | None = None

    def describe(self) -> Profile:
        """The profile, with the channels and size that the service's metadata asks for. Buys no answer."""
        return self._protocol.describe(self.profile)

    def expect(self, query: Pixels, reply: Reply) -> None:
        """Recalls a stored exchange, so that a resumed run knows what answers look like."""
        self._pattern.expect(query, reply)

    def keep_values(self, raw: bool) -> None:
        if raw != self._pattern.raw:
            self._pattern = Pattern(self._endpoint.retries + 1, raw)

    def keep_jobs_in(self, jobs: Jobs) -> None:
        self._poller.jobs = jobs

    def ask(self, queries: Sequence[Pixels], ranges: Ranges) -> list[Reply]:
        return [self._hide_secrets(self._ask(query, ranges)) for query in queries]

    def stop(self) -> None:
        """From any thread: waiting calls raise `TargetError`. A request already sent keeps its answer."""
        self._client.stop()

    def close(self) -> None:
        self._client.close()

    def _ask(self, query: Pixels, ranges: Ranges) -> Reply:
        known = self._pattern
        reader = AnswerReader(self._endpoint, self._client, query, ranges.of(query), known.prediction, known.raw)
        send = self._protocol.prepare(query, ranges, reader)
        odd_sizes: Counter[Size] = Counter()

        def attempt() -> Reply:
            with self._under_way.turn():
                try:
                    return self._pattern.admit(query, self._cropped(send(), query), odd_sizes)
                except Busy:
                    self._under_way.narrow()
                    raise
                except Unreadable as fault:
                    if not self._pattern.established:
                        raise
                    if isinstance(fault, NoAnswer):
                        raise Rejected("gave no answer to the image", fault.detail) from None
                    raise Passing(fault.event, fault.detail, fault.hint) from None

        return self._client.persist(attempt)

    def _cropped(self, reply: Reply, query: Pixels) -> Reply:
        """A picture without edges does not show where its padding is, so it is cropped like the one before."""
        answer, size = reply.answer, query.shape[:2]
        if isinstance(answer, Prediction):
            return reply
        padding = self._padding = find_padding(answer, query) or self._padding
        if not (padding and padding.explains(size, answer.shape[:2])):
            return reply
        return replace(reply, answer=padding.crop(answer, size), notes=(*reply.notes, CROPPED))

    def _hide_secrets(self, reply: Reply) -> Reply:
        answer = reply.answer
        if isinstance(answer, Prediction) and answer.labels:
            labels = tuple(map(self._client.secrets.label, answer.labels))
            return replace(reply, answer=replace(answer, labels=labels))
        return reply
