"""Tensors as the Open Inference Protocol carries them, in JSON or in its binary extension."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from copyrisk.targets.http.client import Response
from copyrisk.targets.http.faults import Fault, Unreadable, outline
from copyrisk.targets.http.paths import merged

JSON_LENGTH = "Inference-Header-Content-Length"
DTYPES: dict[str, np.dtype[Any]] = {
    "BYTES": np.dtype(object),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True)
class Spec:
    """A tensor in a model's metadata. A size of -1 is free."""

    name: str
    datatype: str
    shape: tuple[int, ...]


def pack(spec: Spec, tensor: NDArray[Any], output: str | None, binary: bool, send: Mapping[str, Any]) -> dict[str, Any]:
    """The `content` and `headers` of an inference request. A BYTES tensor holds one file."""
    entry: dict[str, Any] = {"name": spec.name, "datatype": spec.datatype, "shape": tensor.shape}
    request: dict[str, Any] = {"inputs": [entry], **({"outputs": [{"name": output}]} if output else {})}
    file = tensor.item() if spec.datatype == "BYTES" else None
    if not binary:
        entry["data"] = [base64.b64encode(file).decode()] if file else tensor.ravel().tolist()
        return {"content": json.dumps(merged(request, send)).encode(), "headers": {"Content-Type": "application/json"}}
    raw = len(file).to_bytes(4, "little") + file if file else tensor.tobytes()
    entry["parameters"] = {"binary_data_size": len(raw)}
    if output:  # Triton answers a named output in JSON unless it is marked.
        request["outputs"][0]["parameters"] = {"binary_data": True}
    request["parameters"] = {"binary_data_output": True}
    head = json.dumps(merged(request, send)).encode()
    headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(head))}
    return {"content": head + raw, "headers": headers}


def unpack(response: Response, output: str | None) -> NDArray[Any]:
    """The named output of an inference response, or its only one."""
    try:
        at = int(response.headers.get(JSON_LENGTH, len(response.body)))
        document = json.loads(response.body[:at])
        if "outputs" not in document:
            raise Unreadable(outline(document))
        wanted = choose([entry["name"] for entry in document["outputs"]], output, "output", "--answer-path")
        sizes = [(entry.get("parameters") or {}).get("binary_data_size", 0) for entry in document["outputs"]]
        entry, start = document["outputs"][wanted], at + sum(sizes[:wanted])
        dtype, raw = DTYPES[entry["datatype"]], response.body[start : start + sizes[wanted]]
        if not raw:
            values = np.array(entry["data"], dtype)
        elif entry["datatype"] == "BYTES":
            values = np.array(split_strings(raw), dtype)
        else:
            values = np.frombuffer(raw, dtype)
        return values.reshape(entry["shape"])
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise Unreadable(f"a malformed tensor: {error}", "check the model's outputs") from None


def check_takes_image(spec: Spec) -> None:
    if spec.datatype not in DTYPES or (spec.datatype != "BYTES" and len(spec.shape) not in (3, 4)):
        raise Fault("does not take an image", f"its input is {spec.datatype} {list(spec.shape)}")


def choose(names: list[str], wanted: str | None, role: str, option: str) -> int:
    if wanted in names:
        return names.index(wanted)
    if wanted is None and len(names) == 1:
        return 0
    raise Unreadable(f"the model's {role}s are {', '.join(names) or 'missing'}", f"name one with {option}")


def split_strings(raw: bytes) -> list[bytes]:
    strings, at = [], 0
    while at < len(raw):
        end = at + 4 + int.from_bytes(raw[at : at + 4], "little")
        if end > len(raw):
            raise ValueError("a string ends early")
        strings.append(raw[at + 4 : end])
        at = end
    return strings
