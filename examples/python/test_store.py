"""A Python test that records a history and has histsweep check it. STALE=1 plants a bug."""

import json
import os
import subprocess
import time
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


class History:
    def __init__(self) -> None:
        self.rows: list[dict[str, object]] = []

    @contextmanager
    def record(self, client: int, f: str, key: str, argument: object = None) -> Iterator[dict[str, object]]:
        """If the block raises, the row has no return, and so may or may not have happened."""
        row = {"client": client, "f": f, "key": key, "input": argument, "call": time.monotonic_ns(), "return": None}
        self.rows.append(row)
        yield row
        row["return"] = time.monotonic_ns()

    def check(self, *options: str) -> None:
        """Fails with histsweep's explanation, unless the history is consistent."""
        command = ["histsweep", "check", "-", *options]
        done = subprocess.run(command, input=json.dumps(self.rows), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise AssertionError(done.stdout + done.stderr)


class StoreTest(unittest.TestCase):
    def test_store_is_linearizable(self) -> None:
        store: dict[str, int] = {}
        history = History()

        def run(client: int) -> None:
            for value in range(client * 1000, client * 1000 + 100):
                cached = store.get("x")
                with history.record(client, "put", "x", value):
                    store["x"] = value
                with history.record(client, "get", "x") as row:
                    row["output"] = cached if os.environ.get("STALE") else store.get("x")

        with ThreadPoolExecutor() as clients:
            list(clients.map(run, range(4)))
        history.check("--model", "map")


if __name__ == "__main__":
    unittest.main()
