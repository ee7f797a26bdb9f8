# The Jepsen test `mav` of MySQL and MariaDB, for monotonic atomic view. Each `write` increments the rows A and B in one
# transaction. Each `read` is a transaction that reads A, then B, and then A again.
#
#   write  -> None
#   read   -> {"a1": 4, "b2": 5, "a2": 5}
#
# Once a transaction has seen one effect of a write it must see the other, so the three values cannot fall.

def check(ops):
    reads = [op for op in ops if op.f == "read" and op.status == "ok"]
    if not reads:
        return unknown("no read completed, so nothing was checked")
    found = []
    for op in reads:
        a1, b2, a2 = op.output["a1"], op.output["b2"], op.output["a2"]
        if a1 > b2 or b2 > a2:
            message = "One transaction read A as %d, then B as %d, and then A as %d, so it saw only half of a write."
            found.append(violation("fractured-read", [op], message % (a1, b2, a2)))
    return found
