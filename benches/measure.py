"""Runs a command and measures the whole process."""

import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

PEER_SECONDS = 15
PEER_BYTES = 6 << 30
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float
    output: str

    def row(self) -> dict[str, object]:
        """The first line of `check --json`."""
        row: dict[str, object] = json.loads(self.output.splitlines()[0])
        return row

    def milliseconds(self, column: str) -> float:
        return float(str(self.row()[column]))

    def times_the_reading(self) -> float:
        """Reading and checking together, against reading alone."""
        return 1 + self.milliseconds("check_ms") / self.milliseconds("parse_ms")

    def __str__(self) -> str:
        return f"{self.cpu:.3f} s, {self.megabytes:.0f} MB"


def limit_memory() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (PEER_BYTES, PEER_BYTES))


def once(command: Command, limited: bool = False, cwd: Path | None = None) -> Cost:
    """GNU time starts the command, since a child of this process would count its parent's memory as its own."""
    with tempfile.NamedTemporaryFile("r") as peak:
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(
            ["time", "--quiet", "--format=%M", f"--output={peak.name}", *command],
            capture_output=True,
            text=True,
            check=False,
            cwd=cwd,
            preexec_fn=limit_memory if limited else None,
        )
        wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return Cost(cpu, wall, int(peak.read()) / 1024, done.stdout)


def best(run: Callable[[], Cost], by_wall: bool = False) -> Cost:
    """The fastest of up to seven runs, stopping once they have taken three seconds, or ten of wall time."""
    costs = [run()]
    while len(costs) < 7 and sum(cost.wall for cost in costs) < (10 if by_wall else 3):
        costs.append(run())
    return min(costs, key=lambda cost: cost.wall if by_wall else cost.cpu)
