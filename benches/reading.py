"""The tables that set histsweep beside the cost of hashing a file, and its readers beside one another."""

import json
import random
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import formats
from bench import Bench, row, table
from measure import Cost, best, once

KEYED = "--ops 1000000 --keys 1000 --clients 10"
LISTS = "--model list-append --clients 20"
NANOSECONDS_PER_EVENT = 40_000


def with_times(bench: Bench, options: str) -> Path:
    """A generated history with a time on each event, as Jepsen writes it."""
    source, path = bench.generate(options, bench.work / "untimed.edn"), bench.work / "timed.edn"
    with source.open("rb") as events, path.open("wb") as out:
        for number, event in enumerate(events):
            out.write(event.replace(b", :type", b", :time %d, :type" % (number * NANOSECONDS_PER_EVENT), 1))
    source.unlink()
    return path


def elapsed(bench: Bench, path: Path, *options: str) -> Cost:
    return best(partial(once, [bench.binary, "check", path, "--json", *options]), by_wall=True)


def floor(bench: Bench) -> None:
    table("Beside the floor (wall time)", "Workload", "File", "histsweep", "Times the floor", "Gain from two cores")
    workloads = [("1M keyed register operations", KEYED), ("500,000 list-append transactions", f"{LISTS} --ops 500000")]
    if bench.huge:
        workloads.append(("22M list-append transactions", f"{LISTS} --ops 22000000"))
    for name, options in workloads:
        path = with_times(bench, options)
        hashing = best(partial(once, ["openssl", "dgst", "-sha256", path]), by_wall=True)
        both, alone = elapsed(bench, path, "--jobs", "2"), elapsed(bench, path, "--jobs", "1")
        cost = f"{both.wall:.2f} s, {both.megabytes:.0f} MB ({both.row()['verdict']})"
        ratios = [f"{both.wall / hashing.wall:.1f}x", f"{alone.wall / both.wall:.1f}x"]
        row(name, f"{path.stat().st_size / 1e6:,.0f} MB", cost, *ratios)


def million_keys(bench: Bench, seen: int) -> Path:
    """Each key is written twice and then read, which is stale unless it saw 2."""
    path = bench.work / "keys.edn"
    with path.open("w") as out:
        for key in range(1_000_000):
            for f, asked, result in [("write", 1, 1), ("write", 2, 2), ("read", "nil", seen)]:
                out.write(f"{{:type :invoke, :process 0, :f :{f}, :value [{key} {asked}]}}\n")
                out.write(f"{{:type :ok, :process 0, :f :{f}, :value [{key} {result}]}}\n")
    return path


def wide_priorities(bench: Bench) -> Path:
    """A priority queue's history with 14 random bits below each priority of 30, which keeps their order."""
    path = bench.generate("--model priority-queue --ops 1000000 --clients 10", bench.work / "heap.edn")
    low_bits = random.Random(bench.seed).choices(range(1 << 14), k=1 << 16)

    def widen(match: re.Match[str]) -> str:
        priority = int(match[1])
        return f":value {priority << 14 | low_bits[priority % len(low_bits)]}"

    path.write_text(re.sub(r":value (\d+)", widen, path.read_text()))
    return path


def scale(bench: Bench) -> None:
    table("Many keys and wide values", "Workload", "Verdict", "histsweep")
    workloads: list[tuple[str, Callable[[], Path]]] = [
        ("A million keys of three operations", partial(million_keys, bench, 2)),
        ("The same with a stale read on each", partial(million_keys, bench, 1)),
        ("1M keyed register operations, as EDN", partial(bench.generate, KEYED, bench.work / "keyed.edn")),
        ("1M on a priority queue of 44-bit integers", partial(wide_priorities, bench)),
    ]
    for name, write in workloads:
        cost = bench.check(write())
        row(name, cost.row()["verdict"], cost)


def readers(bench: Bench) -> None:
    table("Readers: 500,000 operations on one core", "Format", "Bytes each", "Nanoseconds each", "Against Jepsen's")
    for options, writers in [
        ("--model cas-register", formats.OF_REGISTERS),
        ("--model rw-register", formats.OF_TRANSACTIONS),
    ]:
        source = bench.generate(f"{options} --ops 500000 --clients 10")
        operations = formats.pair([json.loads(line) for line in source.read_text().splitlines()])
        paths = {"jepsen-json": source}
        for name in ["edn", "csv", "parquet"]:
            paths[name] = bench.convert(source, f"converted.{name}")
        for name, write in writers.items():
            paths[name] = bench.work / name
            paths[name].write_text(write(operations))
        usual = None
        for name, path in paths.items():
            cost = bench.check(path, "--jobs", "1")
            count = int(str(cost.row()["operations"]))
            each = cost.milliseconds("parse_ms") * 1e6 / count
            usual = usual or each
            row(f"{name}, {options.split()[1]}", path.stat().st_size // count, f"{each:.0f}", f"{each / usual:.1f}x")
