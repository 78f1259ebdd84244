"""The owner's key, and the random choices that it makes for one customer."""

import hashlib
import hmac
import os
import unicodedata
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from copyrisk.errors import InputError

VARIABLE = "COPYRISK_KEY"
Key = str | bytes


def given_key(key: Key | None) -> bytes | None:
    """That key, or else the environment's. Space round a text is dropped, since files and shells add it."""
    key = os.environ.get(VARIABLE, "") if key is None else key
    return (key.strip().encode(errors="surrogateescape") if isinstance(key, str) else key) or None


def kept_key(key: Key | None) -> bytes:
    """copyrisk never makes a key itself, because a mark is worthless once its key is lost."""
    if (found := given_key(key)) is None:
        raise InputError(
            f"a mark needs a key that you keep: make one, such as by `openssl rand -hex 32`, store it with your "
            f"secrets, and give it as {VARIABLE} or key="
        )
    return found


def commitment(key: bytes) -> str:
    """It is slow to compute, so that publishing it gives little help in guessing the key."""
    return hashlib.scrypt(key, salt=b"copyrisk commitment", n=2**14, r=8, p=1, dklen=32).hex()


def customer_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


@dataclass(frozen=True)
class Secret:
    """One customer's. It tells nothing of the key, or of another customer's."""

    seed: bytes = field(repr=False)

    @classmethod
    def of(cls, key: bytes, customer: str = "") -> Self:
        return cls(hmac.digest(key, customer_name(customer).encode(errors="surrogateescape"), "sha256"))

    def signs(self, purpose: str, count: int) -> NDArray[np.float32]:
        """Fair and independent, each -1 or 1."""
        bits = np.unpackbits(np.frombuffer(self._stream(purpose, -(-count // 8)), np.uint8), count=count)
        return 2 * bits.astype(np.float32) - 1

    def fraction(self, purpose: str) -> float:
        """Uniform from 0 to below 1."""
        return (int.from_bytes(self._stream(purpose, 8)) >> 11) / 2**53

    def _stream(self, purpose: str, length: int) -> bytes:
        return hashlib.shake_256(self.seed + purpose.encode()).digest(length)
