"""Reproduces the tables of docs/benchmarks.md: histsweep and its peers on the same files, in one run.

Needs Linux, cargo and GNU time. The peers come from crates.io and are built under target/.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import PEER_SECONDS, Command, Cost, best, once

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "target" / "peers"
PORCUPINE = PEERS / "release" / "examples" / "porcupine-peer"
ADYA = PEERS / "bin" / "adya"
WORDS = {"Ok": "consistent", "Illegal": "violation"}


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


class Bench:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.binary: Path = args.binary
        self.seed: int = args.seed
        self.recorded: list[Path] = args.recorded
        self.recorded_lists: list[Path] = args.recorded_lists
        self.etcd: list[Path] = args.etcd
        self.work = work

    def generate(self, options: str, path: Path | None = None, seed: int = 0) -> Path:
        path = path or self.work / "history.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        command = [self.binary, "gen", "--seed", str(self.seed + seed), *options.split(), "--format", "jepsen-json"]
        with path.open("wb") as out:
            subprocess.run(list(map(str, command)), stdout=out, check=True)
        return path

    def convert(self, source: Path) -> Path:
        path = self.work / "recorded.jsonl"
        subprocess.run([self.binary, "convert", source, "--out", path, "--force"], check=True)
        return path

    def check(self, path: Path, *options: str) -> Cost:
        return best(lambda: once([self.binary, "check", path, "--json", *options]))

    def beside_porcupine(self, name: str, path: Path, model: str, hashed: bool = True) -> None:
        ours = self.check(path) if hashed else best(lambda: once([self.binary, "check", path]))
        peer = best(lambda: once([PORCUPINE, model, str(PEER_SECONDS), path], limited=True))
        verdict = ours.row()["verdict"] if hashed else ours.output.split(":")[0]
        answer = WORDS.get(peer.output.strip())
        if answer not in (None, verdict):
            raise SystemExit(f"{name}: histsweep says {verdict} and porcupine-rs {answer}")
        if answer:
            row(name, verdict, ours, peer, f"{peer.cpu / ours.cpu:.1f}x")
        else:
            row(name, verdict, ours, "gives up", f"1/{PEER_SECONDS / ours.cpu:.0f} of its budget")

    def objects(self) -> None:
        table("Objects", "Workload", "Verdict", "histsweep", "porcupine-rs", "Ratio")
        counter = "--model counter --level linearizable --ops 2000 --clients 30"
        keyed = self.generate("--ops 1000000 --keys 1000 --clients 10")
        self.beside_porcupine("1M operations, 1,000 keys, 10 clients", keyed, "keyed", hashed=False)
        self.beside_porcupine("The same with the file's SHA-256", keyed, "keyed")
        for name, model, options in [
            ("100k operations, one key, 5 clients", "register", "--ops 100000"),
            ("1M operations, one key, 5 clients", "register", "--ops 1000000"),
            ("2,000 operations, 30 clients", "register", "--ops 2000 --clients 30"),
            ("2,000 operations, 20 clients, fault", "register", "--ops 2000 --clients 20 --fault stale-read"),
            ("2,000 distinct values, 20 clients", "register", "--model register --values 0 --ops 2000 --clients 20"),
            ("5,000, 10 clients, 2% pending, fault", "register", "--ops 5000 --clients 10 --pending .02 --fault stale-read"),
            ("Counter, 2,000, 30 clients", "counter", counter),
            ("Counter, 2,000, 30 clients, fault", "counter", f"{counter} --fault stale-read"),
            ("Queue, 1,000, 5 clients", "queue", "--model queue"),
            ("Queue, 1,000, 5 clients, fault", "queue", "--model queue --fault out-of-order"),
            ("Stack, 1,000, 10 clients", "stack", "--model stack --clients 10"),
            ("Stack, 1,000, 10 clients, fault", "stack", "--model stack --clients 10 --fault out-of-order"),
        ]:  # fmt: skip
            self.beside_porcupine(name, self.generate(options), model)
        for source in self.recorded:
            self.beside_porcupine(f"Recorded: {source.parent.name}", self.convert(source), "keyed")

    def containers(self) -> None:
        table("Containers: 1M operations, 20 clients", "Model", "Plain", "Late fault", "1% pending", "Both")
        for model in ["queue", "stack", "priority-queue"]:
            variants = ["", "--fault out-of-order", "--pending .01", "--pending .01 --fault out-of-order"]
            costs = [
                self.check(self.generate(f"--model {model} --ops 1000000 --clients 20 {more}")) for more in variants
            ]
            row(model, *(f"{cost} ({cost.row()['verdict']})" for cost in costs))

    def inputs(self) -> None:
        table("Scripts: a cas register of 5 values", "Workload", "Built in", "Script", "No hints", "porcupine-rs")
        hinted, plain = ROOT / "examples" / "models" / "cas_register.star", self.work / "plain.star"
        plain.write_text(hinted.read_text().split("def reads")[0])
        for name, options in [
            ("100k operations, 5 clients", "--ops 100000"),
            ("2,000, 30 clients", "--ops 2000 --clients 30"),
        ]:
            path = self.generate(f"{options} --values 5")
            costs = [self.check(path, "--model", str(model)) for model in ["cas-register", hinted, plain]]
            if any(cost.row()["verdict"] != "consistent" for cost in costs):
                raise SystemExit(f"{name}: a model does not pass it")
            peer = best(partial(once, [PORCUPINE, "register", str(PEER_SECONDS), path], limited=True))
            row(name, *costs, peer if peer.output.strip() in WORDS else "gives up")
        table("etcd", "Workload", "Verdict", "histsweep", "Times the reading")
        simulated = self.generate("--model etcd --ops 100000 --clients 50 --pending .1")
        for name, path in [
            ("100k operations, 50 clients, 10% failed", simulated),
            *((own.name, own) for own in self.etcd),
        ]:
            cost = self.check(path)
            reading, checking = (float(str(cost.row()[column])) for column in ["parse_ms", "check_ms"])
            row(name, cost.row()["verdict"], cost, f"{(reading + checking) / reading:.1f}x")

    def beside_adya(self, name: str, path: Path, model: str, level: str) -> None:
        events = self.work / "events.jsonl"
        events.write_bytes(path.read_bytes().split(b"\n", 1)[1])
        ours = self.check(events, "--model", model, "--level", level)
        peer = best(lambda: once([ADYA, "check", "-m", model, "-c", level, events], limited=True))
        row(name, ours.row()["verdict"], ours, peer, f"{peer.cpu / ours.cpu:.1f}x")

    def transactions(self) -> None:
        table("Transactions", "Workload", "Verdict", "histsweep", "adya", "Ratio")
        for model, size, level in [
            ("list-append", 100_000, "strict-serializable"),
            ("list-append", 1_000_000, "strict-serializable"),
            ("rw-register", 100_000, "strict-serializable"),
            ("rw-register", 100_000, "serializable"),
            ("rw-register", 100_000, "snapshot-isolation"),
            ("rw-register", 1_000_000, "strict-serializable"),
        ]:
            path = self.generate(f"--model {model} --level {level} --ops {size} --clients 10")
            self.beside_adya(f"{model}, {size:,}, {level}", path, model, level)
        path = self.generate("--model list-append --level read-committed --ops 100000 --clients 10")
        self.beside_adya("list-append, 100,000, many violations", path, "list-append", "strict-serializable")
        for source in self.recorded_lists:
            self.beside_adya(f"Recorded: {source.name}", self.convert(source), "list-append", "strict-serializable")

    def reduction(self) -> None:
        table("Reduction", "Workload", "Check", "Reduce", "Operations left")
        for name, options in [
            ("Register, 100k", "--ops 100000 --clients 10 --pending .01 --fault stale-read"),
            ("Queue, 100k", "--model queue --ops 100000 --clients 10 --fault out-of-order"),
            ("Mutex, 100k", "--model mutex --ops 100000 --clients 10 --fault double-acquire"),
            ("list-append, 100k", "--model list-append --ops 100000 --clients 10 --fault write-skew"),
            ("rw-register, 100k", "--model rw-register --ops 100000 --clients 10 --fault write-skew"),
        ]:
            found = self.check(self.generate(options), "--bundle", str(self.work / "bundle"), "--force").row()
            row(name, f"{found['check_ms']:.0f} ms", f"{found['reduce_ms']:.0f} ms", found["counterexample_operations"])

    def reach(self) -> None:
        table("Reach: 10 clients, a late fault or none", "Model", "Level", "Consistent", "Violation")
        listing = subprocess.run([self.binary, "models", "--json"], capture_output=True, text=True, check=True)
        for model in map(json.loads, listing.stdout.splitlines()):
            for level in [level for level in model["levels"] if "serializable" not in model["levels"]]:
                options = f"--model {model['name']} --level {level} --clients 10"
                faults = model["faults"][level]
                row(
                    model["name"],
                    level,
                    self.largest(options),
                    self.largest(f"{options} --fault {faults[0]}") if faults else "",
                )

    def largest(self, options: str) -> str:
        for size in [100_000, 10_000, 1000, 100, 30]:
            cost = once([self.binary, "check", self.generate(f"{options} --ops {size}"), "--json", "--timeout", "2s"])
            if cost.row()["verdict"] != "unknown":
                return f"{size:,} in {cost.cpu:.2f} s"
        return "under 30"

    def archive(self, name: str, count: int, options: Callable[[int], str], distinct: int = 10_000) -> Path:
        """Runs laid out by version and test. Past `distinct` of them, files repeat."""
        root, paths = self.work / name, list[Path]()
        for number in range(count):
            path = root / "db" / f"1.{number % 2}" / f"test-{number // 2 % 50}" / f"{number}" / "history.jsonl"
            if number < distinct:
                paths.append(self.generate(options(number), path, number))
            else:
                path.parent.mkdir(parents=True)
                shutil.copyfile(paths[number % distinct], path)
        os.sync()
        return root

    def sweep(self, archive: Path, *options: str, fresh: bool = True) -> Cost:
        def run() -> Cost:
            if fresh:
                shutil.rmtree(self.work / "results", ignore_errors=True)
                os.sync()
            return once([self.binary, "sweep", archive, "--out", self.work / "results", *options])

        return best(run, by_wall=True)

    def pipeline(self) -> None:
        def line(name: str, cost: Cost, base: Cost, of: str) -> None:
            row(name, f"{cost.wall:.2f} s, {cost.megabytes:.0f} MB", f"{cost.wall / base.wall:.2f} of {of}")

        table("The pipeline (wall time)", "Workload", "histsweep", "Ratio")
        small = self.archive("small", 10_000, lambda _: "--ops 100")
        files: Command = [str(path.relative_to(small)) for path in small.rglob("*.jsonl")]
        peer = best(lambda: once([PORCUPINE, "register", str(PEER_SECONDS), *files], cwd=small), by_wall=True)
        first = self.sweep(small)
        line("10,000 histories of 100 operations", first, peer, f"porcupine-rs ({peer.wall:.2f} s)")
        line("The same again, nothing changed", self.sweep(small, fresh=False), first, "the first")
        line("The same, with --jobs 1", self.sweep(small, "--jobs", "1"), first, "the first")
        mixed = self.archive("mixed", 10_000, lambda number: "--ops 100" + " --fault stale-read" * (number % 10 == 0))
        line("A tenth of them violations", self.sweep(mixed), first, "the first")
        self.generate("--ops 1000000 --keys 1000 --clients 10", small / "large.jsonl")
        uneven = self.sweep(small)
        line("With one file of 1M operations", uneven, first, "the first")
        line("The same, with --jobs 1", self.sweep(small, "--jobs", "1"), uneven, "the row above")
        line(
            "100,000 histories",
            self.sweep(self.archive("many", 100_000, lambda _: "--ops 100", 1000)),
            first,
            "the first",
        )
        tiny = self.archive("tiny", 100_000, lambda _: "--model list-append --level read-committed --ops 3", 100)
        once([self.binary, "sweep", tiny, "--out", self.work / "million", "--evidence", "none", "--level", TEN_LEVELS])
        for name, *more in [["compare", "--by", "version"], ["report"]]:
            command: Command = [self.binary, name, self.work / "million", *more]
            line(f"{name} on 1M rows", best(partial(once, command), by_wall=True), first, "the first")
        row("Its report.html", f"{(self.work / 'million' / 'report.html').stat().st_size / 1e6:.1f} MB", "")


TEN_LEVELS = (
    "read-committed,read-atomic,causal,repeatable-read,snapshot-isolation,strong-session-snapshot-isolation,"
    "strong-snapshot-isolation,serializable,strong-session-serializable,strict-serializable"
)
SECTIONS = ["objects", "containers", "transactions", "inputs", "reduction", "pipeline", "reach"]


def build(binary_given: bool) -> None:
    cargo = partial(subprocess.run, check=True, cwd=ROOT)
    if not binary_given:
        cargo(["cargo", "build", "--release", "--locked"])
    peer = ["--manifest-path", "benches/peers/Cargo.toml", "--examples"]
    cargo(["cargo", "build", "--release", *peer, "--target-dir", str(PEERS)])
    if not ADYA.exists():
        cargo(["cargo", "install", "adya@0.1.0", "--no-default-features", "--root", str(PEERS)])


def main() -> None:
    default = ROOT / "target" / "release" / "histsweep"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="the tables to make")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--binary", type=Path, default=default, help="a build to measure, in place of a fresh one")
    parser.add_argument("--recorded", type=Path, nargs="+", default=[], help="keyed register histories of your own")
    parser.add_argument("--recorded-lists", type=Path, nargs="+", default=[], help="list-append histories of your own")
    parser.add_argument("--etcd", type=Path, nargs="+", default=[], help="reports of etcd's robustness tests")
    args = parser.parse_args()
    build(args.binary != default)
    with tempfile.TemporaryDirectory() as work:
        for section in args.only:
            getattr(Bench(args, Path(work)), section)()


if __name__ == "__main__":
    main()
