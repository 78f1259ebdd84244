"""The groups in which a ledger keeps its queries. The names are stored."""

TEST = "test"
REPEAT = "repeat"  # the one query that a service gets twice, to see whether it answers alike
FIRST = "first"  # the queries that showed the kind of model, if the test had no use for them
MOVING = "moving"  # those same queries, within the transaction that plans for another kind
CHECK = "check"  # the latest query that was asked again to check the target, which is not counted
DRAWS = "draw-*"  # a pattern for the attack's parts


def draw_part(draw: int) -> str:
    return f"draw-{draw}"
