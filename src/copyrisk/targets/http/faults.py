"""The ways one attempt can fail. Each message continues a sentence that starts with the URL."""

import json
from typing import Any

PATH_HINT = "name the answer with --answer-path"


class Fault(Exception):
    """`detail` comes from outside and may hold secrets: the client hides them before anything is shown."""

    def __init__(self, event: str, detail: str = "", hint: str = "") -> None:
        super().__init__(event)
        self.event, self.detail, self.hint = event, detail, hint


class Passing(Fault):
    """Another attempt may succeed."""


class Busy(Passing):
    """The service is working on another request, and takes no more until then."""


class Exhausted(Fault):
    """The last of the passing faults that were allowed."""


class Refused(Fault):
    """A status that another attempt would not change."""


class Gone(Refused):
    """Nothing is at this address, or no longer."""


class Rejected(Refused):
    """The service will not take this image, though it may take others."""


class Unreadable(Fault):
    """A complete reply that holds no answer: a wrong option at first, a passing fault later."""

    def __init__(self, detail: str, hint: str = "check --protocol, --field and --answer-path") -> None:
        super().__init__("gave an answer that cannot be read", detail, hint)


class NoAnswer(Unreadable):
    """A well-formed reply that is empty or names an error: a wrong option at first, a refusal of the image later."""


class NotFinite(Fault):
    def __init__(self) -> None:
        super().__init__("answered with NaN or infinity", hint="check the model's precision and input range")


def outline(value: Any) -> str:
    """A JSON value as a fault's detail."""
    if isinstance(value, dict) and value and "error" not in value:
        return f"an object with the keys {', '.join(value)}"
    return json.dumps(value)[:4096]
