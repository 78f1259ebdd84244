"""A classifier's answer from JSON. What could mean two things is refused, with the option that settles it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from copyrisk.targets.base import Prediction, Reply
from copyrisk.targets.http.faults import PATH_HINT, NotFinite, Unreadable, outline
from copyrisk.targets.http.options import AnswerType
from copyrisk.targets.postprocessing import CONVERTED, Unusable, to_prediction

MAX_LABEL = 256
LABEL_KEYS = ("label", "class", "class_name", "className", "predicted_class", "predicted_label", "class_id")
SCORED_LABEL_KEYS = (*LABEL_KEYS[:-1], "name", "class_id")  # With no score beside it, a name may be a job's.
SCORE_KEYS = ("score", "confidence", "probability", "prob")
TABLE_KEYS = ("confidences", "scores", "probabilities", "probs", "logits", "predictions")
REGION_KEYS = {"box", "bbox", "boxes", "bounding_box", "boundingBox", "xmin", "x1", "x", "mask", "keypoints"}
FIELD_NAMES = {*SCORED_LABEL_KEYS, *SCORE_KEYS, "prediction", "pred", "result", "output", "value", "index", "logit"}
TIMING = re.compile(r"(\w*_)?(time|timings?|timestamp|m?s|secs?|seconds|latency|elapsed|duration|took|metrics)(_\w+)?")
BOOKKEEPING = re.compile(
    r"(\w*_)?(id|version|status|state|success|ok|done|code|message|model|filename|width|height|size|format|type|at)"
    r"|error|logs|input|urls|meta|metadata"
)
FRACTION = re.compile(r"-?\d*\.\d+(e-?\d+)?|-?\d(\.\d+)?e-\d+")
IDENTIFIER = re.compile(r"\b[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b", re.IGNORECASE)
REGIONS = (
    "regions, as a detector or a segmenter gives them",
    "those have no measure, so if the reply holds a picture, a mask or scores too, name that with --answer-path",
)
UNREAD_SCORES = "The service also gives scores, which were not read. An attacker could use them: see --answer-path."


@dataclass(frozen=True)
class PredictionReader:
    """`stated` is the user's word on what the numbers are, and `earlier` is an answer that was accepted before."""

    stated: AnswerType | None = None
    earlier: Prediction | None = None
    raw: bool = False  # whether numbers are just numbers

    def read(self, value: Any) -> Reply:
        match value:
            case str() | int() | float():
                return self.read([value])
            case [list() as only] if not is_pair(only):
                return self.read(only)
            case [_, *_] if all(isinstance(item, str | bool) for item in value):
                return Reply(self._strings(value))
            case [_, *_] if all(map(is_number, value)) and self.raw and self.stated != "labels":
                return Reply(checked(value))
            case [_, *others] if all(map(is_number, value)):
                return Reply(self._numbers(value), flags=frozenset() if others else CONVERTED)
            case [_, *_] if all(map(is_pair, value)):
                return Reply(from_pairs(value))
            case [dict() as only] | (dict() as only):
                return self._object(only)
            case [_, *_] if all(isinstance(item, dict) for item in value):
                return Reply(from_records(value))
        raise Unreadable(outline(value), PATH_HINT)

    @property
    def _scored(self) -> bool:
        """Whether numbers are known to be scores."""
        return self.stated == "scores" if self.stated else bool(self.earlier and self.earlier.scores is not None)

    def _is_probability(self, value: int) -> bool:
        """JavaScript writes a probability of 1.0 as `1`."""
        return self._scored and value in (0, 1) and not (self.earlier and self.earlier.labels)

    def _strings(self, strings: Sequence[str | bool]) -> Prediction:
        if self.stated != "labels":
            if all(FRACTION.fullmatch(str(text)) for text in strings):
                return (checked if self.raw else from_scores)([float(text) for text in strings])
            if IDENTIFIER.search(str(strings[0])):
                hint = "if it names a job, give --poll; if it is a label, pass --answer-type labels"
                raise Unreadable(f"an identifier: {strings[0]}", hint)
        return from_labels(strings)

    def _numbers(self, numbers: Sequence[float]) -> Prediction:
        if self.stated == "labels":
            return from_labels([str(number).removesuffix(".0") for number in numbers])
        if len(numbers) == 1 and isinstance(numbers[0], int):
            return from_scores(numbers) if self._is_probability(numbers[0]) else from_labels(numbers)
        could_rank = all(isinstance(number, int) and number >= 0 for number in numbers)
        if could_rank and len(set(numbers)) == len(numbers) and not self._scored:
            hint = "pass --answer-type labels if they rank classes, or --answer-type scores"
            raise Unreadable(f"whole numbers that may be classes or scores: {outline(numbers)}", hint)
        return from_scores(numbers)

    def _object(self, value: dict[str, Any]) -> Reply:
        if value.keys() & REGION_KEYS and not all(map(is_fraction, value.values())):
            raise Unreadable(*REGIONS)
        match value:
            case {"labels": [*labels], "scores": [*scores]} if labels and len(labels) == len(scores):
                return Reply(from_pairs(list(zip(labels, scores, strict=True))))
        if not any(isinstance(value.get(key), str | int) for key in SCORED_LABEL_KEYS):
            return Reply(self._table(value))
        # A winner may come with the scores of all classes, which tell an attacker more.
        tables = [value[key] for key in TABLE_KEYS if isinstance(value.get(key), list | dict) and value[key]]
        for table in tables:
            if isinstance(table, dict) or isinstance(table[0], dict) or is_pair(table[0]):
                return PredictionReader("scores").read(table)
        return Reply(from_records([value]), (UNREAD_SCORES,) * bool(tables))

    def _table(self, value: dict[str, Any]) -> Prediction:
        """`{"cat": 0.9, "dog": 0.1}` is one. `{"prediction": 0.9}` and `{"age": 31.5, "male": 0.9}` are not."""
        table = without_bookkeeping(value)
        scores = list(table.values())
        if not scores or not all(map(is_number, scores)):
            raise Unreadable(outline(value), PATH_HINT)
        sure = len(scores) > 1 and not has_intruder(scores)
        plausible = all(0 <= score <= 1 for score in scores) and FIELD_NAMES.isdisjoint(table)
        if self.stated != "scores" and not self.raw and not (plausible and (sure or self._scored)):
            hint = f"{PATH_HINT}, or pass --answer-type scores if the keys are classes, or --kind number"
            raise Unreadable(outline(value), hint)
        return from_pairs(list(table.items()))


def without_bookkeeping(document: dict[str, Any]) -> dict[str, Any]:
    """Without timings, ids and the like. With a fraction for its value, `id` is more likely a class."""

    def is_bookkeeping(key: str, value: Any) -> bool:
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower()
        if name in LABEL_KEYS:
            return False
        return bool(TIMING.fullmatch(name) or (BOOKKEEPING.fullmatch(name) and not is_fraction(value)))

    return {key: value for key, value in document.items() if not is_bookkeeping(key, value)}


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def is_fraction(value: Any) -> bool:
    return is_number(value) and 0 <= value <= 1


def is_pair(value: Any) -> bool:
    """`["cat", 0.9]` or `[281, 0.9]`. `[0, 1.0]` could as well be two scores."""
    match value:
        case [str(), score]:
            return is_number(score)
        case [int() as label, float() as score]:
            return label > 1 or 0 < score < 1
    return False


def has_intruder(scores: Sequence[float]) -> bool:
    """Whether the scores would add up to 1 without one of them, which is then probably no score."""
    excess = sum(scores) - 1
    return len(scores) > 2 and excess > 2e-3 and any(abs(score - excess) < 1e-6 for score in scores)


def from_records(records: list[dict[str, Any]]) -> Prediction:
    def column(keys: Sequence[str]) -> list[Any]:
        return [next((record[key] for key in keys if key in record), None) for record in records]

    if records[0].keys() & REGION_KEYS:
        raise Unreadable(*REGIONS)
    scores = column(SCORE_KEYS)
    scored = any(score is not None for score in scores)
    labels = column(SCORED_LABEL_KEYS if scored else LABEL_KEYS)
    if None in labels:
        raise Unreadable(outline(records[labels.index(None)]), PATH_HINT)
    return from_pairs(list(zip(labels, scores, strict=True))) if scored else from_labels(labels)


def from_pairs(pairs: Sequence[Sequence[Any]]) -> Prediction:
    if not all(is_number(score) for _, score in pairs):
        raise Unreadable("a score that is not a number", PATH_HINT)
    labels, scores = zip(*sorted(pairs, key=lambda pair: -pair[1]), strict=True)
    return Prediction(from_labels(labels).labels, checked(scores).scores)


def from_labels(labels: Sequence[Any]) -> Prediction:
    for label in labels:
        if not isinstance(label, str | int) or not 0 < len(str(label)) <= MAX_LABEL:
            raise Unreadable(f"neither an image nor a label: {outline(label)}", PATH_HINT)
        if str(label).startswith(("http://", "https://", "data:")):
            raise Unreadable("a link or a file, where a label or one image is needed", PATH_HINT)
    return Prediction(labels=tuple(map(str, labels)))


def from_scores(scores: Sequence[float]) -> Prediction:
    """A single number is a two-class model's probability of class 1."""
    if len(scores) > 1:
        return checked(scores)
    if not 0 <= scores[0] <= 1:
        hint = f"{PATH_HINT}, or pass --answer-type labels if it is one, or --kind number"
        raise Unreadable("a single number that is neither a class nor a probability", hint)
    probability = np.float32(scores[0])
    return checked([1 - probability, probability])


def checked(scores: Sequence[Any]) -> Prediction:
    try:
        return to_prediction(np.array(scores, np.float32))
    except (Unusable, OverflowError):
        raise NotFinite from None
