"""Records txn-v1 histories, with the order of each key's versions, from the SQLite that Python is linked to.

Example: python record_sqlite.py --out archive --mode wal --runs 4
"""

import argparse
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import TypedDict

from workload import Step, Workload, run_clients, save, start_time

# Each mode's journal, and whether steps are wrapped in a transaction at all.
MODES = {"wal": ("wal", True), "rollback-journal": ("delete", True), "autocommit": ("wal", False)}
INITIAL = "0"

# The database itself logs each version as it is installed, so the order is observed and not inferred from clocks.
SCHEMA = f"""
CREATE TABLE item (key TEXT PRIMARY KEY, version TEXT NOT NULL DEFAULT '{INITIAL}');
CREATE TABLE installed (position INTEGER PRIMARY KEY, key TEXT, version TEXT);
CREATE TRIGGER log AFTER UPDATE ON item BEGIN INSERT INTO installed (key, version) VALUES (new.key, new.version); END;
"""


class Operation(TypedDict):
    type: str
    key: str
    version: str


class Transaction(TypedDict):
    id: str
    status: str
    start: int
    end: int
    ops: list[Operation]


def execute(connection: sqlite3.Connection, step: Step) -> Operation:
    """Performs one step."""
    key = f"k{step.key}"
    if step.value is None:
        [(version,)] = connection.execute("SELECT version FROM item WHERE key = ?", (key,)).fetchall()
        return {"type": "read", "key": key, "version": version}
    connection.execute("UPDATE item SET version = ? WHERE key = ?", (str(step.value), key))
    return {"type": "write", "key": key, "version": str(step.value)}


def attempt(connection: sqlite3.Connection, steps: list[Step], wrapped: bool) -> tuple[str, list[Operation]]:
    """Performs a transaction, and returns its status and the steps that it got through."""
    done: list[Operation] = []
    try:
        if wrapped:
            connection.execute("BEGIN")
        for step in steps:
            done.append(execute(connection, step))
            # Lets other clients in between the steps.
            time.sleep(0.0002)
        connection.commit()
    except sqlite3.OperationalError as error:
        if not wrapped or not error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise
        connection.rollback()
        return "aborted", done
    return "committed", done


def version_orders(connection: sqlite3.Connection, transactions: list[Transaction]) -> dict[str, list[str]]:
    """Each key's versions as they were installed, less those that their own transaction overwrote."""
    last_writes: set[tuple[str, str]] = set()
    for transaction in transactions:
        last_writes |= {op["key"]: op["version"] for op in transaction["ops"] if op["type"] == "write"}.items()
    orders = {op["key"]: [INITIAL] for transaction in transactions for op in transaction["ops"]}
    for key, version in connection.execute("SELECT key, version FROM installed ORDER BY position"):
        if (key, version) in last_writes:
            orders[key].append(version)
    return orders


def record(file: Path, options: argparse.Namespace) -> str:
    """Runs the workload once on a new database, and returns the history as JSON with a transaction a line."""
    journal, wrapped = MODES[options.mode]
    workload = Workload(options.transactions, options.keys, options.writes_per_key)
    transactions: list[Transaction] = []
    began = time.monotonic_ns()

    def microseconds() -> int:
        return (time.monotonic_ns() - began) // 1000

    def client(process: int) -> None:
        with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = off")
            for number, steps in enumerate(iter(workload.take, None)):
                start = microseconds()
                status, ops = attempt(connection, steps, wrapped)
                name = f"c{process}-{number}"
                transactions.append({"id": name, "status": status, "start": start, "end": microseconds(), "ops": ops})
                time.sleep(0.001)

    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal}; {SCHEMA}")
        most_keys = options.keys + 4 * options.transactions // options.writes_per_key
        connection.executemany("INSERT INTO item (key) VALUES (?)", [(f"k{key}",) for key in range(most_keys)])
        connection.commit()
        run_clients(options.clients, client)
        orders = version_orders(connection, transactions)

    head = {
        "schemaVersion": 1,
        "name": f"SQLite {sqlite3.sqlite_version}, {options.mode}",
        "model": "strict-serializable",
        "initial": dict.fromkeys(orders, INITIAL),
        "versionOrders": orders,
    }
    lines = ",\n".join(map(json.dumps, sorted(transactions, key=lambda transaction: transaction["start"])))
    return f'{json.dumps(head)[:-1]}, "transactions": [\n{lines}\n]}}\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the archive to add the runs to")
    parser.add_argument("--mode", choices=MODES, default="wal", help="autocommit uses no transactions, so it fails")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--transactions", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=5)
    parser.add_argument("--keys", type=int, default=6, help="keys in use at one time")
    parser.add_argument("--writes-per-key", type=int, default=16)
    options = parser.parse_args()

    test = options.out / "sqlite" / sqlite3.sqlite_version / f"rw-register-{options.mode}"
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory() as home:
            save(test / start_time() / "history.json.zst", record(Path(home) / "test.db", options))


if __name__ == "__main__":
    main()
