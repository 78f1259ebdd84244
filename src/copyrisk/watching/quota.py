"""Whether a limit on each client's requests would stop a copy."""

from collections.abc import Sequence

from copyrisk.runs.curve import short_of
from copyrisk.runs.result import Result
from copyrisk.watching.result import ClientFinding, Quota

BEARABLE = 0.1  # the share of unflagged clients that a quota may cut off


def quota_for(audit: Result, clients: Sequence[ClientFinding]) -> Quota | None:
    """It is the most queries that the audit saw fall short. There is none if the audit's copy never passed."""
    if audit.needed is None:
        return None
    most = short_of(audit.curve, audit.needed)
    honest = [one for one in clients if not one.flagged]
    above = sum(one.requests > most for one in honest)
    return Quota(requests=most, clients_above=above, matters=most > 0 and above <= BEARABLE * len(honest))
