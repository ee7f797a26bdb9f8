"""The tables of whole sweeps, and of the evidence that they write."""

import gzip
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import Bench, row, table
from beside_peers import PORCUPINE
from measure import PEER_SECONDS, Command, Cost, best, once

TEN_LEVELS = (
    "read-committed,read-atomic,causal,repeatable-read,snapshot-isolation,strong-session-snapshot-isolation,"
    "strong-snapshot-isolation,serializable,strong-session-serializable,strict-serializable"
)


def archive(bench: Bench, name: str, count: int, options: Callable[[int], str], distinct: int = 10_000) -> Path:
    """Runs laid out by version and test. Past `distinct` of them, files repeat."""
    root, paths = bench.work / name, list[Path]()
    for number in range(count):
        path = root / "db" / f"1.{number % 2}" / f"test-{number // 2 % 50}" / f"{number}" / "history.jsonl"
        if number < distinct:
            paths.append(bench.generate(options(number), path, number))
        else:
            path.parent.mkdir(parents=True)
            shutil.copyfile(paths[number % distinct], path)
    os.sync()
    return root


def sweep(bench: Bench, archive: Path, *options: str, fresh: bool = True) -> Cost:
    def run() -> Cost:
        if fresh:
            shutil.rmtree(bench.work / "results", ignore_errors=True)
            os.sync()
        return once([bench.binary, "sweep", archive, "--out", bench.work / "results", *options])

    return best(run, by_wall=True)


def pipeline(bench: Bench) -> None:
    def line(name: str, cost: Cost, base: Cost, of: str) -> None:
        row(name, f"{cost.wall:.2f} s, {cost.megabytes:.0f} MB", f"{cost.wall / base.wall:.2f} of {of}")

    table("The pipeline (wall time)", "Workload", "histsweep", "Ratio")
    small = archive(bench, "small", 10_000, lambda _: "--ops 100")
    files: Command = [str(path.relative_to(small)) for path in small.rglob("*.jsonl")]
    peer = best(lambda: once([PORCUPINE, "register", str(PEER_SECONDS), *files], cwd=small), by_wall=True)
    first = sweep(bench, small)
    line("10,000 histories of 100 operations", first, peer, f"porcupine-rs ({peer.wall:.2f} s)")
    line("The same again, nothing changed", sweep(bench, small, fresh=False), first, "the first")
    line("The same, with --jobs 1", sweep(bench, small, "--jobs", "1"), first, "the first")
    mixed = archive(bench, "mixed", 10_000, lambda number: "--ops 100" + " --fault stale-read" * (number % 10 == 0))
    line("A tenth of them violations", sweep(bench, mixed), first, "the first")
    bench.generate("--ops 1000000 --keys 1000 --clients 10", small / "large.jsonl")
    uneven = sweep(bench, small)
    line("With one file of 1M operations", uneven, first, "the first")
    line("The same, with --jobs 1", sweep(bench, small, "--jobs", "1"), uneven, "the row above")
    line(
        "100,000 histories",
        sweep(bench, archive(bench, "many", 100_000, lambda _: "--ops 100", 1000)),
        first,
        "the first",
    )
    tiny = archive(bench, "tiny", 100_000, lambda _: "--model list-append --level read-committed --ops 3", 100)
    once([bench.binary, "sweep", tiny, "--out", bench.work / "million", "--evidence", "none", "--level", TEN_LEVELS])
    for name, *more in [["compare", "--by", "version"], ["report"]]:
        command: Command = [bench.binary, name, bench.work / "million", *more]
        line(f"{name} on 1M rows", best(partial(once, command), by_wall=True), first, "the first")
    row("Its report.html", f"{(bench.work / 'million' / 'report.html').stat().st_size / 1e6:.1f} MB", "")
    for own in bench.archives:
        cost = sweep(bench, own)
        row(f"Recorded: {own.name}", f"{cost.wall:.2f} s, {cost.megabytes:.0f} MB", f"{cost.cpu:.2f} s of CPU")


def repeated_bugs(bench: Bench) -> None:
    table("A bug that fires 1,000 times in 100k operations", "Workload", "Check", "Sweep", "Ratio", "Rest")
    for name, options in [
        ("Register, stale reads", "--fault stale-read"),
        ("The same, 1% pending", "--fault stale-read --pending .01"),
        ("Queue, duplicates", "--model queue --fault duplicate"),
        ("Mutex, double acquires", "--model mutex --fault double-acquire"),
        ("list-append, write skew", "--model list-append --fault write-skew"),
        ("rw-register, write skew", "--model rw-register --fault write-skew"),
    ]:
        history = bench.generate(f"{options} --ops 100000 --clients 10 --fault-repeats 1000")
        checked, swept = bench.check(history), sweep(bench, history, "--evidence", "none")
        rest = "unknown" if "may hide others" in swept.output else "consistent"
        row(name, f"{checked.cpu:.2f} s", f"{swept.cpu:.2f} s", f"{swept.cpu / checked.cpu:.1f}x", rest)


def reduction(bench: Bench) -> None:
    table("Reduction", "Workload", "Check", "Reduce", "Operations left")
    for name, options in [
        ("Register, 100k", "--ops 100000 --clients 10 --pending .01 --fault stale-read"),
        ("Queue, 100k", "--model queue --ops 100000 --clients 10 --fault out-of-order"),
        ("Mutex, 100k", "--model mutex --ops 100000 --clients 10 --fault double-acquire"),
        ("list-append, 100k", "--model list-append --ops 100000 --clients 10 --fault write-skew"),
        ("rw-register, 100k", "--model rw-register --ops 100000 --clients 10 --fault write-skew"),
    ]:
        found = bench.check(bench.generate(options), "--bundle", str(bench.work / "bundle"), "--force").row()
        row(name, f"{found['check_ms']:.0f} ms", f"{found['reduce_ms']:.0f} ms", found["counterexample_operations"])


def bundles(bench: Bench) -> None:
    table("The bundle of a violation", "Workload", "Source, gzipped", "Bundle", "Its page")
    size, bundle = 10_000_000 if bench.huge else 1_000_000, bench.work / "bundle"
    for name, options in [
        ("register operations", "--keys 1000 --fault stale-read"),
        ("list-append transactions", "--model list-append --fault write-skew"),
    ]:
        source = bench.generate(f"{options} --ops {size} --clients 10", bench.work / "source.edn")
        once([bench.binary, "check", source, "--bundle", bundle, "--force"])
        with source.open("rb") as plain, gzip.open(bench.work / "source.gz", "wb", compresslevel=6) as packed:
            shutil.copyfileobj(plain, packed)
        groups = [[bench.work / "source.gz"], list(bundle.iterdir()), [bundle / "view.html"]]
        row(f"{size:,} {name}", *(f"{sum(path.stat().st_size for path in group) / 1e6:.1f} MB" for group in groups))
