"""Which parts of a URL and its headers are secret, and text with those parts hidden."""

import base64
import html
import json
import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus, urlsplit

from copyrisk.targets.http.paths import leaves

MASK = "***"
LONG = 8  # a value this long does not turn up in text by chance
CREDENTIAL_NAME = re.compile(
    r"token|secret|signature|auth|passw|credential|cookie|session|jwt|key(?![a-z])"
    r"|(?<![a-z])(sig|pass|pwd|code|nonce|expires|date|policy|se|st)(?![a-z])",  # whole words: not `sigma`
    re.IGNORECASE,
)
TOKEN_FORM = re.compile(
    r"[A-Za-z0-9]{24}|[0-9a-f]{8}(-[0-9a-f]{4}){3}|^(sk|pk|hf|key|tok|token|secret)[-_=].{8}", re.IGNORECASE
)
CHARACTER_RUN = re.compile(r"[a-z]+|[A-Z]+|[0-9]+")


def looks_like_token(text: str) -> bool:
    """Random text switches between capitals, small letters and digits far more often than a name does."""
    switches = sum(len(CHARACTER_RUN.findall(word)) - 1 for word in re.findall(r"[A-Za-z0-9]+", text))
    return bool(TOKEN_FORM.search(text)) or (len(text) >= 16 and switches >= len(text) / 4)


def is_credential(name: str, value: str) -> bool:
    """Whether a header or query parameter says who is asking, rather than what is asked."""
    return bool(CREDENTIAL_NAME.search(name)) or looks_like_token(value)


def is_secret(name: str, value: Any) -> bool:
    """Whether a constant field is to be hidden. A model's version may be a digest, and is needed to repeat a run."""
    return isinstance(value, str) and name != "version" and is_credential(name, value)


def identifies_caller(name: str, value: Any) -> bool:
    """Whether a constant field may change without changing the model. `chroma_key=green` and a model's id may not."""
    return isinstance(value, str) and len(value) >= LONG and bool(CREDENTIAL_NAME.search(name))


def path_tokens(path: str) -> list[str]:
    without_model_name = re.sub(r"/v2/models/[^/]+", "", path)
    return [segment for segment in without_model_name.split("/") if looks_like_token(segment)]


def public_url(url: str) -> str:
    """The URL without user, password, query, fragment, or path segments that look like tokens."""
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 (a password with a bare / or # is taken for a port, and fails here)
    except ValueError:
        return "a malformed URL"
    tokens = path_tokens(parts.path)
    path = "/".join(MASK if segment in tokens else segment for segment in parts.path.split("/"))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def basic_credentials(url: str) -> str | None:
    """The URL's user and password as HTTP basic authentication sends them."""
    parts = urlsplit(url)
    if not (parts.username or parts.password):
        return None
    return base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()


def any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or "(?!)")


def secret_values(url: str, headers: Mapping[str, str], token: str, send: Mapping[str, Any]) -> dict[str, str]:
    """Each value that must not be shown or stored, by a name that outlasts a change of the value."""
    parts = urlsplit(url)
    values = {"token": token, "user": parts.username, "password": parts.password, "basic": basic_credentials(url)}
    values["fragment"] = parts.fragment
    values |= {f"path-{place}": segment for place, segment in enumerate(path_tokens(parts.path))}
    values |= {f"query-{place}": pair.split("=", 1)[-1] for place, pair in enumerate(parts.query.split("&"))}
    values |= {f"send-{place}": value for place, (name, value) in enumerate(leaves(send)) if is_secret(name, value)}
    for place, (name, value) in enumerate(headers.items()):
        if name.lower() not in ("accept", "content-type"):
            words = [value, *re.split(r"[\s;,=]+", value)]
            values |= {f"header-{place}-{number}": word for number, word in enumerate(words)}
    return {name: value for name, value in values.items() if value}


def spellings(value: str) -> list[str]:
    """The forms in which a server may echo a value."""
    escapes = (str, quote, quote_plus, html.escape, lambda text: json.dumps(text)[1:-1])
    return [escape(plain) for plain in (value, unquote(value), unquote_plus(value)) for escape in escapes]


class Secrets(logging.Filter):
    """Hides an endpoint's secrets in text that came from the server or from the HTTP library."""

    def __init__(self, url: str, headers: Mapping[str, str], token: str, send: Mapping[str, Any] = {}) -> None:
        super().__init__()
        values = secret_values(url, headers, token, send)
        self._forms = {
            f"<{name}.{number}>": form for name, value in values.items() for number, form in enumerate(spellings(value))
        }
        forms = sorted(set(self._forms.values()), key=len, reverse=True)
        whole = {
            form: re.escape(form) if len(form) >= LONG else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            for form in forms
            if form.strip()
        }
        # Servers often echo only the start of a token.
        starts = [re.escape(form[:LONG]) + r"[^\s\"']*" for form in whole if len(form) > LONG]
        self._in_text = any_of([*whole.values(), *starts])
        # `?top=5` or `?animal=cat` must not rename the classes "5" and "cat".
        ordinary = {form for form in whole if len(form) < LONG and (form.isalpha() or form.isdigit())}
        ordinary -= {token, values.get("password")}
        self._in_label = any_of(pattern for form, pattern in whole.items() if form not in ordinary)

    def hide(self, text: str) -> str:
        return self._in_text.sub(MASK, text)

    def excerpt(self, text: str) -> str:
        """One short, printable line. Hiding comes first, since half a secret would not be recognised."""
        printable = "".join(letter if letter.isprintable() else " " for letter in self.hide(text)[:2000])
        return " ".join(printable.split())[:300]

    def label(self, label: str) -> str:
        return self._in_label.sub(MASK, label)

    def conceal(self, url: str) -> str:
        """The URL with a name in place of each secret, fit to be stored."""
        names = {form: name for name, form in reversed(self._forms.items())}
        return self._in_label.sub(lambda match: names[match[0]], url)

    def reveal(self, url: str) -> str:
        """Undoes `conceal` with the present secrets, which may have been rotated since."""
        return re.sub(r"<[^<>]+>", lambda match: self._forms.get(match[0], ""), url)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.hide(record.getMessage()), ()
        return True
