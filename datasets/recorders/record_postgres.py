"""Records Jepsen histories from a throwaway PostgreSQL server, which it starts and stops itself.

Example: python record_postgres.py --bin pg12/bin --out archive --runs 12
"""

import argparse
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.rows import TupleRow
from workload import Step, Workload, run_clients, save, start_time

UPSERT = "INSERT INTO item AS old VALUES (%s, %s) ON CONFLICT (key) DO UPDATE SET value = "
WRITES = {
    "list-append": (":append", UPSERT + "old.value || ' ' || excluded.value"),
    "rw-register": (":w", UPSERT + "excluded.value"),
}
ISOLATION = {
    "serializable": psycopg.IsolationLevel.SERIALIZABLE,
    "repeatable-read": psycopg.IsolationLevel.REPEATABLE_READ,
    "read-committed": psycopg.IsolationLevel.READ_COMMITTED,
}


@contextmanager
def server(programs: Path, user: str | None, port: int | None = None) -> Iterator[str]:
    """Runs a new cluster, and yields how to connect. It listens in its own directory, and on `port` of 127.0.0.1."""
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)

        def run(program: str, *arguments: str) -> None:
            command = [str(programs.resolve() / program), "-D", f"{home}/data", *arguments]
            subprocess.run(command, check=True, cwd=home, user=user, stdout=subprocess.DEVNULL)

        run("initdb", "--username=postgres", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8")
        address = f"-c listen_addresses=127.0.0.1 -p {port}" if port else "-c listen_addresses=''"
        settings = f"{address} -k '{home}' -c fsync=off -c deadlock_timeout=20ms"
        run("pg_ctl", "--wait", "--log", f"{home}/log", "-o", settings, "start")
        try:
            yield psycopg.conninfo.make_conninfo(
                host="127.0.0.1" if port else home, port=port, user="postgres", dbname="postgres"
            )
        finally:
            run("pg_ctl", "--wait", "--mode=fast", "stop")


class Recording:
    """One run's events, in the order in which the clients saw them."""

    def __init__(self, workload: str) -> None:
        self.lines: list[str] = []
        self._workload = workload
        self._lock = threading.Lock()
        self._began = time.monotonic_ns()

    def event(self, kind: str, process: int, steps: list[Step], seen: list[str | None] | None = None) -> None:
        """Logs an event; `seen` holds what each step read."""
        value = " ".join(map(self._step, steps, seen or [None] * len(steps)))
        with self._lock:
            elapsed = (time.monotonic_ns() - self._began) // 1000 * 1000
            self.lines.append(f"{{:time {elapsed}, :type :{kind}, :process {process}, :f :txn, :value [{value}]}}\n")

    def _step(self, step: Step, seen: str | None) -> str:
        if step.value is not None:
            return f"[{WRITES[self._workload][0]} {step.key} {step.value}]"
        if seen is None:
            return f"[:r {step.key} nil]"
        return f"[:r {step.key} [{seen}]]" if self._workload == "list-append" else f"[:r {step.key} {seen}]"


def execute(connection: psycopg.Connection[TupleRow], workload: str, step: Step) -> str | None:
    """Performs one step, and returns what it read."""
    if step.value is not None:
        connection.execute(WRITES[workload][1], (step.key, str(step.value)))
        return None
    row = connection.execute("SELECT value FROM item WHERE key = %s", (step.key,)).fetchone()
    return None if row is None else str(row[0])


def record(address: str, options: argparse.Namespace) -> str:
    """Runs the workload once on an empty table, and returns the history as EDN."""
    with psycopg.connect(address, autocommit=True) as connection:
        connection.execute("DROP TABLE IF EXISTS item; CREATE TABLE item (key int PRIMARY KEY, value text)")
    transactions = Workload(options.transactions, options.keys, options.writes_per_key)
    recording = Recording(options.workload)

    def client(process: int) -> None:
        with psycopg.connect(address) as connection:
            connection.isolation_level = ISOLATION[options.isolation]
            while steps := transactions.take():
                recording.event("invoke", process, steps)
                try:
                    with connection.transaction():
                        seen = [execute(connection, options.workload, step) for step in steps]
                # Only these say for certain that it was rolled back. Any other error ends the run unsaved.
                except (psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected):
                    recording.event("fail", process, steps)
                else:
                    recording.event("ok", process, steps, seen)

    run_clients(options.clients, client)
    return "".join(recording.lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, required=True, help="the directory that holds initdb and pg_ctl")
    parser.add_argument("--out", type=Path, required=True, help="the archive to add the runs to")
    parser.add_argument("--user", help="the account to run the server as; needed by root, which PostgreSQL refuses")
    parser.add_argument("--workload", choices=WRITES, default="list-append")
    parser.add_argument("--isolation", choices=ISOLATION, default="serializable")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--transactions", type=int, default=3000)
    parser.add_argument("--clients", type=int, default=10)
    parser.add_argument("--keys", type=int, default=6, help="keys in use at one time")
    parser.add_argument("--writes-per-key", type=int, default=4)
    options = parser.parse_args()

    with server(options.bin, options.user) as address:
        with psycopg.connect(address) as connection:
            version = str(connection.info.parameter_status("server_version")).split()[0]
        test = options.out / "postgres" / version / f"{options.workload}-{options.isolation}"
        for _ in range(options.runs):
            save(test / start_time() / "history.edn.zst", record(address, options))


if __name__ == "__main__":
    main()
