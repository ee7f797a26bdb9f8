"""A user's own model beside porcupine-rs: a log and a map with scans, each held whole as the state."""

import csv
import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import ROOT, Bench, row, table
from beside_peers import PORCUPINE, WORDS
from measure import PEER_SECONDS, Cost, best, once

OWN_MODEL = ROOT / "target" / "release" / "examples" / "own_model"
SCRIPTS = {"log": "log.star", "map": "ordered_map.star"}
CLIENTS = 5
KEYS = 20
# A failover takes the store back by this many operations.
LOST_OPERATIONS = 300

# The function, key, input and output of one operation.
Performed = tuple[str, int | None, object, object]
# Entries by their number, or values by their key.
State = dict[int, int]


def use_log(log: State, value: int, chance: random.Random) -> Performed:
    f, length = chance.choice(["append", "append", "last", "read"]), len(log)
    if f == "last":
        return f, None, None, [length, log[length]] if log else None
    if f == "read":
        first = max(1, length - chance.randrange(5))
        return f, None, [first, 3], [[number, log[number]] for number in range(first, first + 3) if number in log]
    request = {"value": value}
    if chance.random() < 0.4:
        request["expect"] = length - chance.randrange(2)
    if request.get("expect", length) != length:
        return f, None, request, False
    log[length + 1] = value
    return f, None, request, length + 1


def use_map(rows: State, value: int, chance: random.Random) -> Performed:
    f, key = chance.choice(["put", "put", "get", "get", "delete", "scan"]), chance.randrange(KEYS)
    if f == "put":
        rows[key] = value
        return f, key, value, None
    if f == "get":
        return f, key, None, rows.get(key)
    if f == "delete":
        return f, key, None, rows.pop(key, None) is not None
    return f, None, [key, key + 5], [[found, rows[found]] for found in range(key, key + 6) if found in rows]


STORES: dict[str, Callable[[State, int, random.Random], Performed]] = {"log": use_log, "map": use_map}


def simulate(path: Path, model: str, operations: int, timeouts: int, fails_over: bool, seed: int) -> Path:
    """Writes a run in which each operation takes effect at one moment between its call and its return."""
    chance = random.Random(seed)
    state: State = {}
    replica: State = {}
    idle_since, now = [0] * CLIENTS, 0
    timeouts_due = sorted(chance.sample(range(operations), timeouts), reverse=True)
    with path.open("w", newline="") as file:
        out = csv.writer(file)
        out.writerow(["client", "call", "return", "f", "key", "input", "output"])
        for number in range(operations):
            if fails_over and number == operations // 2 - LOST_OPERATIONS:
                replica = dict(state)
            if fails_over and number == operations // 2:
                state = replica
            client = min(range(CLIENTS), key=idle_since.__getitem__)
            call = idle_since[client] + chance.randrange(1, 20)
            now = max(now, call) + chance.randrange(1, 20)
            idle_since[client] = now + chance.randrange(1, 100)
            before = dict(state) if timeouts_due and timeouts_due[-1] <= number else None
            f, key, argument, result = STORES[model](state, number, chance)
            returned: int | None = idle_since[client]
            if before is not None and f in ("append", "put", "delete"):
                timeouts_due.pop()
                returned, result = None, None
                # Half of the updates that time out never reach the store.
                state = chance.choice([state, before])
            cells = [None if value is None else json.dumps(value) for value in (argument, result)]
            out.writerow([client, call, returned, f, key, *cells])
    return path


def measure(bench: Bench, name: str, model: str, path: Path) -> None:
    script = bench.check(path, "--model", str(ROOT / "examples" / "models" / SCRIPTS[model]))
    rust = best(partial(once, [OWN_MODEL, "check", path, "--json", "--model", f"own-{model}"]))
    peer = best(partial(once, [PORCUPINE, model, str(PEER_SECONDS), path], limited=True))
    verdict, answer = script.row()["verdict"], WORDS.get(peer.output.strip())
    if len({verdict, rust.row()["verdict"], answer} - {None, "unknown"}) > 1:
        raise SystemExit(f"{name}: the verdicts differ")

    def against_peer(cost: Cost) -> str:
        if cost.row()["verdict"] == "unknown":
            return "unknown"
        return f"{cost} ({peer.cpu / cost.cpu:.1f}x)" if answer else str(cost)

    row(name, answer or verdict, against_peer(script), against_peer(rust), peer if answer else "gives up")


def own_models(bench: Bench) -> None:
    table("A user's own model", "Workload", "Verdict", "Script", "Rust, no hints", "porcupine-rs")
    for model, operations, timeouts, fails_over in [
        ("log", 10_000, 5, False),
        ("log", 10_000, 5, True),
        ("map", 10_000, 0, False),
        ("map", 10_000, 5, False),
        ("map", 10_000, 20, False),
        ("map", 10_000, 5, True),
        ("map", 100_000, 5, False),
    ]:
        name = f"{model}, {operations:,}, {timeouts} timeouts{', failover' if fails_over else ''}"
        measure(
            bench, name, model, simulate(bench.work / "run.csv", model, operations, timeouts, fails_over, bench.seed)
        )
    for path in bench.recorded_stores:
        measure(bench, f"Recorded: {path.name}", "log" if ",append," in path.read_text() else "map", path)
