"""Records a table with a row for each SQL statement, from a throwaway PostgreSQL or MariaDB server on 127.0.0.1.

Example: python record_sql.py postgres --bin /usr/lib/postgresql/15/bin --out archive --isolation repeatable-read
"""

import argparse
import csv
import io
import itertools
import json
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import psycopg
import pymysql
from record_postgres import server as postgres_server
from sql_workloads import WORKLOADS, Rows
from workload import run_clients, save, start_time

Result = TypeVar("Result")
Connect = Callable[[], Any]

COLUMNS = ["txn", "client", "call", "return", "f", "key", "input", "output", "status"]
CONDITIONS = {"keys": "k BETWEEN %s AND %s", "between": "v BETWEEN %s AND %s", "=": "v = %s", "mod": "MOD(v, %s) = %s"}
# Record changed since last read, lock wait timeout, and deadlock.
MARIADB_CONFLICTS = {1020, 1205, 1213}
SECONDS_TO_START = 60


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def postgres(options: argparse.Namespace) -> Iterator[Connect]:
    with postgres_server(options.bin, options.user, free_port()) as address:
        yield lambda: psycopg.connect(address, autocommit=True)


@contextmanager
def mariadb(options: argparse.Namespace) -> Iterator[Connect]:
    with tempfile.TemporaryDirectory() as home:
        if options.user:
            shutil.chown(home, options.user)
        port, common = free_port(), ["--no-defaults", f"--datadir={home}/data"]
        install = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal"]
        subprocess.run(install, check=True, cwd=home, user=options.user, stdout=subprocess.DEVNULL)
        settings = [f"--socket={home}/socket", "--bind-address=127.0.0.1", f"--port={port}", f"--log-error={home}/log"]
        settings += ["--innodb-flush-log-at-trx-commit=0", *(f"--{setting}" for setting in options.setting)]
        command = [str(options.bin.resolve() / "mariadbd"), *common, *settings]

        def connect() -> Any:
            # Without FOUND_ROWS, an update that writes the value that is there already counts as no row.
            flag = pymysql.constants.CLIENT.FOUND_ROWS
            return pymysql.connect(
                host="127.0.0.1", port=port, user="root", database="test", autocommit=True, client_flag=flag
            )

        with subprocess.Popen(command, cwd=home, user=options.user) as process:
            try:
                deadline = time.monotonic() + SECONDS_TO_START
                while not Path(home, "socket").exists():
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"mariadbd did not start:\n{Path(home, 'log').read_text()}")
                    time.sleep(0.1)
                yield connect
            finally:
                process.terminate()


def is_conflict(error: Exception) -> bool:
    """Whether the server says for certain that a statement had no effect. Any other error ends the run unsaved."""
    if isinstance(error, pymysql.MySQLError):
        return error.args[0] in MARIADB_CONFLICTS
    return isinstance(error, psycopg.errors.SerializationFailure | psycopg.errors.DeadlockDetected)


class Client:
    """One connection, which adds a row to `rows` for each statement."""

    def __init__(self, number: int, cursor: Any, is_postgres: bool, rows: list[list[object]], began: int) -> None:
        self._number, self._cursor, self._is_postgres, self._rows, self._began = (
            number,
            cursor,
            is_postgres,
            rows,
            began,
        )
        self._txn = 0

    def run(self, txn: int, isolation: str, body: Callable[["Client"], None]) -> None:
        self._txn = txn
        if not self._is_postgres:
            self._cursor.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
        self._control("begin", f"BEGIN ISOLATION LEVEL {isolation}" if self._is_postgres else "BEGIN")
        try:
            body(self)
            self._control("commit", "COMMIT")
        except (psycopg.Error, pymysql.MySQLError) as error:
            if not is_conflict(error):
                raise
            self._control("rollback", "ROLLBACK")

    def select(self, key: int) -> int | None:
        return self._record("select", key, None, lambda: self._value("SELECT v FROM item WHERE k = %s", key))

    def insert(self, key: int, value: int) -> bool:
        query = "INSERT IGNORE INTO item VALUES (%s, %s)"
        if self._is_postgres:
            query = "INSERT INTO item VALUES (%s, %s) ON CONFLICT DO NOTHING"
        return self._record("insert", key, value, lambda: self._changes(query, key, value))

    def update(self, key: int, value: int) -> bool:
        query = "UPDATE item SET v = %s WHERE k = %s"
        return self._record("update", key, value, lambda: self._changes(query, value, key))

    def delete(self, key: int) -> bool:
        return self._record("delete", key, None, lambda: self._changes("DELETE FROM item WHERE k = %s", key))

    def add(self, key: int, amount: int) -> int | None:
        def execute() -> int | None:
            if self._is_postgres:
                return self._value("UPDATE item SET v = v + %s WHERE k = %s RETURNING v", amount, key)
            found = self._changes("UPDATE item SET v = (@sum := v + %s) WHERE k = %s", amount, key)
            return self._value("SELECT @sum") if found else None

        return self._record("add", key, amount, execute)

    def scan(self, name: str, *arguments: int) -> Rows:
        def execute() -> Rows:
            self._cursor.execute(f"SELECT k, v FROM item WHERE {CONDITIONS[name]}", arguments)
            return list(self._cursor.fetchall())

        return self._record("scan", None, [name, *arguments], execute)

    def _value(self, query: str, *arguments: int) -> int | None:
        self._cursor.execute(query, arguments)
        rows = self._cursor.fetchall()
        return int(rows[0][0]) if rows else None

    def _changes(self, query: str, *arguments: int) -> bool:
        self._cursor.execute(query, arguments)
        return bool(self._cursor.rowcount)

    def _control(self, f: str, query: str) -> None:
        def execute() -> None:
            self._cursor.execute(query)

        self._record(f, None, None, execute)

    def _record(self, f: str, key: int | None, argument: object, execute: Callable[[], Result]) -> Result:
        call, result, status = self._now(), None, "fail"
        try:
            result, status = execute(), "ok"
            return result
        finally:
            cells = [
                "" if cell is None else json.dumps(cell, separators=(",", ":")) for cell in (key, argument, result)
            ]
            self._rows.append([self._txn, self._number, call, self._now(), f, *cells, status])

    def _now(self) -> int:
        return time.monotonic_ns() - self._began


def record(connect: Connect, workload: str, isolation: str, options: argparse.Namespace) -> str:
    """Runs a workload once on an empty table, and returns the history as CSV."""
    with closing(connect()) as connection:
        connection.cursor().execute("DROP TABLE IF EXISTS item")
        connection.cursor().execute("CREATE TABLE item (k int PRIMARY KEY, v int NOT NULL)")
    rows: list[list[object]] = []
    ids, began = itertools.count(), time.monotonic_ns()

    def run_client(number: int) -> None:
        with closing(connect()) as connection:
            client = Client(number, connection.cursor(), options.database == "postgres", rows, began)
            while (txn := next(ids)) < options.transactions:
                client.run(txn, isolation.replace("-", " "), WORKLOADS[workload])

    run_clients(options.clients, run_client)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([COLUMNS, *rows])
    return text.getvalue()


def version_of(connect: Connect, database: str) -> str:
    with closing(connect()) as connection:
        cursor = connection.cursor()
        cursor.execute("SHOW server_version" if database == "postgres" else "SELECT VERSION()")
        return str(cursor.fetchone()[0]).replace("-", " ").split()[0]


def main() -> None:
    levels = ["read-uncommitted", "read-committed", "repeatable-read", "serializable"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database", choices=["postgres", "mariadb"])
    parser.add_argument("--bin", type=Path, required=True, help="the directory that holds pg_ctl or mariadbd")
    parser.add_argument("--out", type=Path, required=True, help="the archive to add the runs to")
    parser.add_argument("--user", help="the account to run the server as; needed by root, which both refuse")
    parser.add_argument("--workload", nargs="+", choices=WORKLOADS, default=["bookings"])
    parser.add_argument("--isolation", nargs="+", choices=levels, default=["serializable"])
    parser.add_argument("--setting", action="append", default=[], help="for MariaDB, as in innodb-snapshot-isolation=1")
    parser.add_argument("--transactions", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=6)
    options = parser.parse_args()

    with (postgres if options.database == "postgres" else mariadb)(options) as connect:
        tests = options.out / options.database / version_of(connect, options.database)
        for workload, isolation in itertools.product(options.workload, options.isolation):
            path = tests / f"{workload}-{isolation}" / start_time() / "history.csv.zst"
            save(path, record(connect, workload, isolation, options))


if __name__ == "__main__":
    main()
