"""What each client of a log has asked for."""

import hashlib
import heapq
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

from copyrisk.watching.log import BadLine, Request

SAMPLED = 128  # of one client's pictures, which are looked at
NAMED_LINES = 1000


@dataclass(slots=True)
class Client:
    """Its sample is the pictures whose paths have the highest digests, which is random but always the same."""

    first: str
    last: str = ""
    requests: int = 0
    images: set[int] = field(default_factory=set)
    sample: list[tuple[int, str]] = field(default_factory=list)

    def add(self, request: Request) -> None:
        self.last, self.requests = request.time, self.requests + 1
        digest = int.from_bytes(hashlib.blake2b(request.image.encode(errors="replace"), digest_size=7).digest())
        if digest not in self.images:
            self.images.add(digest)
            (heapq.heappush if len(self.sample) < SAMPLED else heapq.heappushpop)(self.sample, (digest, request.image))

    @property
    def pictures(self) -> list[str]:
        return [path for _, path in sorted(self.sample)]


@dataclass
class Traffic:
    clients: dict[str, Client] = field(default_factory=dict)
    bad_lines: list[BadLine] = field(default_factory=list)  # the first ones
    skipped: int = 0


def tallied(lines: Iterable[Request | BadLine]) -> Traffic:
    traffic = Traffic()
    for line in lines:
        if isinstance(line, BadLine):
            traffic.skipped += 1
            traffic.bad_lines += [line] * (traffic.skipped <= NAMED_LINES)
            continue
        name = unicodedata.normalize("NFC", line.client)
        if name not in traffic.clients:
            traffic.clients[name] = Client(line.time)
        traffic.clients[name].add(line)
    return traffic
