"""What a log shows, in sentences, as a page and as a table."""

from collections.abc import Iterator
from pathlib import Path

from copyrisk.atomic import replacing
from copyrisk.outputs import written
from copyrisk.reports import wording
from copyrisk.reports.page import TEMPLATES
from copyrisk.runs.result import Result
from copyrisk.runs.tables import write_csv
from copyrisk.watching.result import ClientFinding, Watched

FILES = ("watch.json", "clients.csv", "report.html")
SHOWN = 200  # clients on the page
BLIND = "An attacker who sends ordinary pictures, or few from each of many accounts, cannot be told from a customer."


def summary(found: Watched, audit: Result | None) -> str:
    return " ".join([*_flags(found), *(_risk(found, audit) if audit else ()), BLIND])


def _flags(found: Watched) -> Iterator[str]:
    flagged, judged = (
        sum(map(bool, each)) for each in zip(*((one.flagged, one.examined) for one in found.clients), strict=True)
    )
    yield f"Of {_clients(len(found.clients))}, {flagged:,} sent pictures that look made or foreign."
    if judged < len(found.clients):
        yield f"{_clients(len(found.clients) - judged).capitalize()} sent too few readable pictures to be judged."


def _risk(found: Watched, audit: Result) -> Iterator[str]:
    quota, holders = found.quota, sum(bool(one.could_copy) for one in found.clients)
    if quota is None:
        beyond = sum(one.pictures > audit.queries for one in found.clients)
        yield f"The audit did not find how many answers a copy needs: it ended at {audit.queries:,}, without one."
        yield (
            f"{_clients(beyond).capitalize()} already had more, so raise its --queries."
            if beyond
            else "No client had more."
        )
    elif not found.needed:
        yield "No quota would matter, since the model can be imitated without a single request."
    else:
        yield f"A copy takes {wording.requests(found.needed)}, and {_clients(holders)} had made as many."
        if not quota.requests:
            yield "No quota is known to matter, since the audit's first copy already passed."
        elif quota.matters:
            yield (
                f"A quota of {quota.requests:,} requests for each client, in all, would matter. "
                f"It would have cut off {_clients(quota.clients_above, 'unflagged ')}."
            )
        else:
            yield (
                f"No quota that customers could bear would matter: one of {quota.requests:,} requests in all "
                f"would have cut off {_clients(quota.clients_above, 'unflagged ')}."
            )


def _clients(count: int, which: str = "") -> str:
    return f"{count:,} {which}client{'s' * (count != 1)}"


def write_files(found: Watched) -> None:
    record, table, report = (found.folder / name for name in FILES)
    columns = list(ClientFinding.model_fields)
    rows = ((dict(one) | {"reasons": " ".join(one.reasons)}).values() for one in found.clients)
    written(write_csv(table, columns, map(list, rows)))
    page = TEMPLATES.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    for path, text in ((report, page.render(found=found, shown=SHOWN)), (record, found.model_dump_json(indent=2))):
        with replacing(path) as partial:
            partial.write_text(text, encoding="utf-8")
        written(path)
