"""What the recorders share: random transactions, concurrent clients and the archive's layout."""

import random
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import zstandard


@dataclass(frozen=True)
class Step:
    """A read of `key`, or a write of `value`, which no other step writes to that key."""

    key: int
    value: int | None = None


class Workload:
    """Hands out `count` transactions of 1 to 4 steps over a few live keys, to any number of threads.

    A key is retired after `writes_per_key` writes, so clients keep racing to create fresh ones.
    """

    def __init__(self, count: int, live_keys: int, writes_per_key: int) -> None:
        self._left = count
        self._writes_per_key = writes_per_key
        self._live = list(range(live_keys))
        self._writes = [0] * live_keys
        self._lock = threading.Lock()

    def take(self) -> list[Step] | None:
        """The next transaction, or None when all have been handed out."""
        with self._lock:
            if self._left == 0:
                return None
            self._left -= 1
            return [self._step() for _ in range(random.randint(1, 4))]

    def _step(self) -> Step:
        slot = random.randrange(len(self._live))
        key = self._live[slot]
        if random.random() < 0.5:
            return Step(key)
        self._writes[key] += 1
        if self._writes[key] == self._writes_per_key:
            self._live[slot] = len(self._writes)
            self._writes.append(0)
        return Step(key, self._writes[key])


def run_clients(clients: int, client: Callable[[int], None]) -> None:
    """Runs `client(0)` to `client(clients - 1)` at once, and raises what any of them raised."""
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))


def start_time() -> str:
    """The present, spelt as Jepsen names a run's directory."""
    return datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"


def save(path: Path, text: str) -> None:
    """Writes `text` compressed to a new file, and prints its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(zstandard.compress(text.encode(), level=19))
    print(path)
