"""The tables that set histsweep beside porcupine-rs, adya and AWDIT."""

import random
from functools import partial
from pathlib import Path

from bench import ROOT, Bench, row, table
from measure import PEER_SECONDS, best, once

PEERS = ROOT / "target" / "peers"
PORCUPINE = PEERS / "release" / "examples" / "porcupine-peer"
ADYA = PEERS / "bin" / "adya"
WORDS = {"Ok": "consistent", "Illegal": "violation"}


def beside_porcupine(bench: Bench, name: str, path: Path, model: str, hashed: bool = True) -> None:
    ours = bench.check(path) if hashed else best(lambda: once([bench.binary, "check", path]))
    peer = best(lambda: once([PORCUPINE, model, str(PEER_SECONDS), path], limited=True))
    verdict = ours.row()["verdict"] if hashed else ours.output.split(":")[0]
    answer = WORDS.get(peer.output.strip())
    if answer not in (None, verdict):
        raise SystemExit(f"{name}: histsweep says {verdict} and porcupine-rs {answer}")
    if answer:
        row(name, verdict, ours, peer, f"{peer.cpu / ours.cpu:.1f}x")
    else:
        row(name, verdict, ours, "gives up", f"1/{PEER_SECONDS / ours.cpu:.0f} of its budget")


def objects(bench: Bench) -> None:
    table("Objects", "Workload", "Verdict", "histsweep", "porcupine-rs", "Ratio")
    counter = "--model counter --level linearizable --ops 2000 --clients 30"
    keyed = bench.generate("--ops 1000000 --keys 1000 --clients 10")
    beside_porcupine(bench, "1M operations, 1,000 keys, 10 clients", keyed, "keyed", hashed=False)
    beside_porcupine(bench, "The same with the file's SHA-256", keyed, "keyed")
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
        beside_porcupine(bench, name, bench.generate(options), model)
    for source in bench.recorded:
        beside_porcupine(bench, f"Recorded: {source.parent.name}", bench.convert(source), "keyed")


def inputs(bench: Bench) -> None:
    table("Scripts: a cas register of 5 values", "Workload", "Built in", "Script", "No hints", "porcupine-rs")
    hinted, plain = ROOT / "examples" / "models" / "cas_register.star", bench.work / "plain.star"
    plain.write_text(hinted.read_text().split("def reads")[0])
    for name, options in [
        ("100k operations, 5 clients", "--ops 100000"),
        ("2,000, 30 clients", "--ops 2000 --clients 30"),
    ]:
        path = bench.generate(f"{options} --values 5")
        costs = [bench.check(path, "--model", str(model)) for model in ["cas-register", hinted, plain]]
        if any(cost.row()["verdict"] != "consistent" for cost in costs):
            raise SystemExit(f"{name}: a model does not pass it")
        peer = best(partial(once, [PORCUPINE, "register", str(PEER_SECONDS), path], limited=True))
        row(name, *costs, peer if peer.output.strip() in WORDS else "gives up")
    table("etcd", "Workload", "Verdict", "histsweep", "Times the reading")
    simulated = bench.generate("--model etcd --ops 100000 --clients 50 --pending .1")
    for name, path in [
        ("100k operations, 50 clients, 10% failed", simulated),
        *((own.name, own) for own in bench.etcd),
    ]:
        cost = bench.check(path)
        row(name, cost.row()["verdict"], cost, f"{cost.times_the_reading():.1f}x")


def beside_adya(bench: Bench, name: str, path: Path, model: str, level: str) -> None:
    events = bench.work / "events.jsonl"
    events.write_bytes(path.read_bytes().split(b"\n", 1)[1])
    ours = bench.check(events, "--model", model, "--level", level)
    peer = best(lambda: once([ADYA, "check", "-m", model, "-c", level, events], limited=True))
    row(name, ours.row()["verdict"], ours, peer, f"{peer.cpu / ours.cpu:.1f}x")


def transactions(bench: Bench) -> None:
    table("Transactions", "Workload", "Verdict", "histsweep", "adya", "Ratio")
    for model, size, level in [
        ("list-append", 100_000, "strict-serializable"),
        ("list-append", 1_000_000, "strict-serializable"),
        ("rw-register", 100_000, "strict-serializable"),
        ("rw-register", 100_000, "serializable"),
        ("rw-register", 100_000, "snapshot-isolation"),
        ("rw-register", 1_000_000, "strict-serializable"),
    ]:
        path = bench.generate(f"--model {model} --level {level} --ops {size} --clients 10")
        beside_adya(bench, f"{model}, {size:,}, {level}", path, model, level)
    path = bench.generate("--model list-append --level read-committed --ops 100000 --clients 10")
    beside_adya(bench, "list-append, 100,000, many violations", path, "list-append", "strict-serializable")
    for source in bench.recorded_lists:
        beside_adya(bench, f"Recorded: {source.name}", bench.convert(source), "list-append", "strict-serializable")


def serial_plume(bench: Bench, steps: int, sessions: int) -> Path:
    """A serial run of 100,000 transactions on 10,000 keys, half reads, written one session after another."""
    chance, store = random.Random(bench.seed), [0] * 10_000
    lines: list[list[str]] = [[] for _ in range(sessions)]
    for transaction in range(100_000):
        session = chance.randrange(sessions)
        for key in chance.sample(range(len(store)), steps):
            kind = chance.choice("rw")
            store[key] += kind == "w"
            lines[session].append(f"{kind}({key},{store[key]},{session},{transaction})\n")
    path = bench.work / "plume.txt"
    path.write_text("".join(map("".join, lines)))
    return path


def weak_levels(bench: Bench) -> None:
    if bench.awdit is None:
        return
    table("Weak levels", "Steps each", "Sessions", "Level", "histsweep", "AWDIT", "Ratio")
    for steps, sessions in [(8, 50), (50, 100)]:
        path = serial_plume(bench, steps, sessions)
        for level in ["read-committed", "read-atomic", "causal"]:
            ours = bench.check(path, "--level", level)
            peer = best(partial(once, [bench.awdit, "check", "--isolation", level, path], limited=True))
            if (ours.row()["verdict"], ours.row()["verified"]) != ("consistent", True) or "Inconsistent" in peer.output:
                raise SystemExit(f"{level}: a checker does not pass a serial run")
            if "Consistent." in peer.output:
                row(steps, sessions, level, ours, peer, f"{peer.cpu / ours.cpu:.1f}x")
            else:
                row(steps, sessions, level, ours, "gives up", "")
