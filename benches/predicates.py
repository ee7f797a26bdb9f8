"""The table of transactions with inserts, deletes and scans."""

import json
import random
from pathlib import Path

from bench import ROOT, Bench, row, table

TRANSACTIONS = 100_000
SCANNING_TRANSACTIONS = 10_000
ROWS_PER_VALUE = 4


def lookups_by_value(path: Path, rows: int, seed: int, with_scans: bool) -> Path:
    """A table of `rows` rows, and transactions that each find a few rows by their value and change one of them.

    Without scans, they read the same rows by key, which is what the predicates should cost.
    """
    rng, values = random.Random(seed), rows // ROWS_PER_VALUE
    holders = {value: set(range(value, rows, values)) for value in range(values)}
    transactions: list[list[list[object]]] = [[["insert", key, key % values] for key in range(rows)]]
    while len(transactions) <= SCANNING_TRANSACTIONS:
        old, new = rng.sample(range(values), 2)
        if found := sorted(holders[old]):
            scan: list[object] = ["rp", ["=", old], [[key, old] for key in found]]
            moved = rng.choice(found)
            holders[old].remove(moved)
            holders[new].add(moved)
            reads: list[list[object]] = [scan] if with_scans else [["r", key, old] for key in found]
            transactions.append([*reads, ["w", moved, new]])
    with path.open("w") as file:
        for number, steps in enumerate(transactions):
            for kind in ["invoke", "ok"]:
                print(json.dumps({"type": kind, "process": number % 10, "f": "txn", "value": steps}), file=file)
    return path


def predicates(bench: Bench) -> None:
    table("100,000 transactions, 10 clients", "Level", "Inserts, deletes and scans", "Plain registers", "Ratio")
    for level in ["strict-serializable", "strong-snapshot-isolation", "strong-read-committed"]:
        shape = f"--model rw-register --ops {TRANSACTIONS} --clients 10 --keys 1000 --level {level}"
        rows, plain = (bench.check(bench.generate(f"{shape} {more}")) for more in ["--rows", ""])
        row(level, f"{rows} ({rows.row()['verdict']})", plain, f"{rows.cpu / plain.cpu:.1f}x")

    table("10,000 lookups by value", "Rows in the table", "With predicates", "With reads by key")
    for size in [1_000, 100_000]:
        paths = (lookups_by_value(bench.work / f"{it}.jsonl", size, bench.seed, it) for it in [True, False])
        row(f"{size:,}", *(bench.check(path) for path in paths))

    table("Recordings of SQL statements", "File", "Verdict", "Cost", "Times the reading")
    for path in bench.recorded_sql or sorted(ROOT.glob("datasets/*/*/*/*/history.csv.zst")):
        level = "serializable" if "serializable" in str(path) else "snapshot-isolation"
        cost = bench.check(path, "--level", level)
        row(path, f"{cost.row()['verdict']} at {level}", cost, f"{cost.times_the_reading():.1f}x")
