"""The first screen of a report, for a reader who knows no measure of fidelity. It is also the Markdown summary."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from copyrisk.reports import wording
from copyrisk.runs.curve import short_of
from copyrisk.runs.result import Result

FEW_REQUESTS = 20  # No customer would accept a quota under this.
DETERRENT = 1000  # in the user's currency: a round sum by which to show what pricing can do
HEADLINES = {
    "copied": "This model can be copied from its answers.",
    "no-query-needed": "This model can be imitated for free, without a single request.",
    "partly-copied": "This model can be partly copied from its answers.",
    "not-copied": "This attack did not copy the model.",
    "unscored": "This audit could not tell whether the model can be copied.",
}


@dataclass(frozen=True)
class Brief:
    """`copy` and `free` say how close each is, after the words "The copy" or "It"."""

    result: Result
    copy: str
    free: str
    markable: bool

    @property
    def headline(self) -> str:
        rising = "The copy was still improving when the audit ended, so the risk is higher than is shown here. "
        return rising * self.result.rising + HEADLINES[self.result.verdict]

    @property
    def answers(self) -> dict[str, str]:
        result = self.result
        enough = "That alone counts as a copy." if self._is_free else "That does not count as a copy."
        return {
            "How close is the copy?": f"After {wording.requests(result.queries)}, the copy {self.copy}.",
            "What does a copy cost?": self.price,
            "What is free already?": f"The best free imitation ({result.baseline.name}) {self.free}. {enough}",
        }

    @property
    def price(self) -> str:
        result = self.result
        if self._is_free:
            return "Nothing, since no request is needed."
        if result.needed or result.verdict == "copied":
            unpriced = " To see that as money, repeat the audit with --price." * (result.price is None)
            return f"One that is close enough to count takes {wording.price(result)}.{unpriced}"
        money = "" if result.price is None else f" ({wording.money(result.queries * result.price)})"
        return f"That is not known. This attack did not get a full copy from {wording.requests(result.queries)}{money}."

    @property
    def advice(self) -> dict[str, str]:
        if self._is_free:
            return {
                "Nothing helps": "No quota, price, defence or mark can stop or trace what needs none of your answers."
            }
        return dict(self._against_copies() if self.result.needed else self._while_unsure())

    @property
    def origin(self) -> list[str]:
        """Format 1 did not record all of these."""
        result = self.result
        made = result.created and f"Audited on {result.created:%Y-%m-%d at %H:%M} UTC by copyrisk {result.version}."
        known = result.fingerprint and f"The model's fingerprint is {result.fingerprint[-16:]}."
        return [line for line in (made, known, result.feed and f"How the model was fed: {result.feed}.") if line]

    def markdown(self) -> str:
        result, advice = self.result, self.advice.items()
        parts = [
            f"## {_text(result.target)}: {result.verdict}",
            f"**{self.headline}**",
            "\n".join(f"- **{question}** {_text(answer)}" for question, answer in self.answers.items()),
            "### What to do",
            "\n".join(f"- **{topic}.** {_text(text)}" for topic, text in advice),
            "### In figures",
            _text(result.summary),
            "\n".join(f"- {_text(warning)}" for warning in result.warnings),
            _text(" ".join(self.origin)),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    @property
    def _is_free(self) -> bool:
        return self.result.baseline.value >= self.result.threshold

    def _against_copies(self) -> Iterator[tuple[str, str]]:
        assert self.result.needed
        needed, safe = self.result.needed.queries, short_of(self.result.curve, self.result.needed)
        if needed < FEW_REQUESTS:
            yield "Quotas", f"They do not help, since a copy takes only {wording.requests(needed)}."
        elif not safe:
            yield "Quotas", f"No limit is known to help, since even the first copy, from {needed:,} requests, passed."
        else:
            yield "Quotas", (
                f"A limit must lie under {needed:,} requests for each customer, in all. Several accounts get round it. "
                f"This attack fell short with {safe:,}. "
                "The command copyrisk watch shows how many of your customers are past that."
            )  # fmt: skip
        yield "Pricing", (
            "It does not help either. " * (needed < FEW_REQUESTS)
            + f"To make a copy cost {DETERRENT:,} in your currency, you would have to charge "
            + f"{DETERRENT / needed:,.2f} for each request."
        )  # fmt: skip
        yield "Defences", self._defences()
        yield "Tracing", self._mark()

    def _while_unsure(self) -> Iterator[tuple[str, str]]:
        step = "See the notes, and repeat the audit." if self.result.verdict == "unscored" else ""
        yield "Look further", step or "Repeat the audit with as many requests as a rival could afford, by --queries."
        yield "Quotas and pricing", "This audit cannot show that either would help, since it found no price for a copy."
        if any(one.traced is None for one in self.result.defences):
            yield "Defences", self._defences()
        yield "Tracing", self._mark()

    def _defences(self) -> str:
        weighed = [one for one in self.result.defences if one.traced is None]
        if not weighed:
            return "None was weighed. To weigh them, repeat the audit with --defence all."
        if any(one.recommended is None for one in weighed):
            return "The table of defences below says what each does."
        if (best := next((one for one in weighed if one.recommended), None)) is None:
            return "None of those that were weighed stops an informed attacker at a cost that honest users would bear."
        still = best.adaptive >= self.result.threshold
        outcome = "worse, but it still counts as a copy" if still else "fall short with these requests"
        delay = wording.delay(best.extra) or ""
        return f"The best is {best.name}. It makes an informed attacker's copy {outcome}. {delay}".strip()

    def _mark(self) -> str:
        traced = next((one.traced for one in self.result.defences if one.traced), None)
        if not self.markable:
            return "There is no mark for this kind of model, so a copy cannot be traced to a customer."
        if traced is None:
            return (
                "A hidden mark for each customer stops no copy, but may show whose answers one was made from. To see "
                "whether copies of this model carry it, repeat the audit with --defence mark."
            )
        if not traced.customers:
            return "This audit's copy did not clearly carry the hidden mark, so do not rely on tracing one."
        return "Mark each customer's answers. This audit's copy carried the hidden mark, so it could be traced."


def _text(text: str) -> str:
    """On one line, with nothing that Markdown would take for markup, a link or a mention."""
    return re.sub(r"[\\`*_\[\]<>&|~#@$]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))
