"""The tables of how large a history of each shape can be decided."""

import json
import subprocess

from bench import Bench, row, table
from measure import once

SEEDS = 5
REGISTERS = "--model rw-register --ops 20000 --clients 10 --partitions"
COUNTER = "--model counter --level linearizable --ops 20000 --clients 30 --partitions"
QUEUE = "--model queue --values 5 --clients 30"
SEQUENTIAL = "--level sequential --ops 10000 --clients 10"
DROPS = "--fault dropped-updates --fault-at 0.5"
HARD_SHAPES = [
    ("20,000 register transactions, partitions", REGISTERS),
    ("The same over 5 values", f"{REGISTERS} --values 5"),
    ("multi-register, 200,000, partitions", "--model multi-register --ops 200000 --clients 10 --partitions"),
    ("Counter, 20,000, 30 clients, partitions", COUNTER),
    ("The same with lost adds", f"{COUNTER} {DROPS}"),
    ("Queue of 5 values, 2,000, 30 clients, partitions", f"{QUEUE} --ops 2000 --partitions"),
    ("Queue of 5 values, 20,000, 30 clients, lost updates", f"{QUEUE} --ops 20000 {DROPS}"),
    *((f"Sequential {model}, 10,000", f"--model {model} {SEQUENTIAL}") for model in ["queue", "stack", "deque"]),
    ("Sequential lww-register, 10,000, stale read", f"--model lww-register {SEQUENTIAL} --fault stale-read"),
]

REGISTER_SCRIPT = """
initial = None

def step(value, op):
    if op.f == "read":
        return [value] if op.pending or op.output == value else []
    return [op.input]
"""
PARTITIONED = [
    *(
        (model, f"--model {model}", "stale-read", "")
        for model in ["versioned-register", "max-register", "lww-register"]
    ),
    ("fenced-lock", "--model fenced-lock", "double-acquire", ""),
    ("A script with no hints, distinct values", "--model register --values 0", "stale-read", REGISTER_SCRIPT),
]
MOST_STATES = 1_500_000
# For each strategy, a workload that it is there for.
SHOWCASES = [
    ("distinct-values", "priority-queue --values 1000 --ops 5000 --clients 20"),
    ("version-clash", "versioned-register --ops 3000 --clients 10 --partitions --fault stale-read"),
    ("transactions", "multi-register --ops 5000 --clients 10 --partitions"),
    ("element-counts", "bounded-queue --ops 3000 --clients 10 --partitions --fault duplicate"),
    ("precedence", "stack --level sequential --ops 2000 --clients 10"),
    ("queue-elements", "queue --values 5 --ops 2000 --clients 30 --partitions"),
    ("stack-sets", "stack --values 5 --ops 2000 --clients 10"),
    ("copy-counts", f"stack --values 5 --ops 2000 --clients 10 {DROPS}"),
    ("counter-bounds", "pn-counter --level linearizable --ops 5000 --clients 30 --fault stale-read"),
    ("counter-sums", "counter --level linearizable --ops 5000 --clients 30 --partitions"),
    ("holder-counts", "fenced-lock --ops 20000 --clients 10 --partitions --fault double-acquire"),
    ("depth-first", "versioned-register --ops 100000 --clients 10 --partitions"),
    ("frontier", "cas-register --ops 2000 --clients 30 --fault stale-read"),
    ("ranked-writes", "lww-register --level sequential --ops 5000 --clients 10 --fault stale-read"),
    ("each-object", "set --level sequential --ops 10000 --clients 10 --fault stale-read"),
    ("least-lag", "multiset --level sequential --ops 2000 --clients 10"),
]


def containers(bench: Bench) -> None:
    table("Containers: 1M operations, 20 clients", "Model", "Plain", "Late fault", "1% pending", "Both")
    for model in ["queue", "stack", "priority-queue"]:
        variants = ["", "--fault out-of-order", "--pending .01", "--pending .01 --fault out-of-order"]
        costs = [bench.check(bench.generate(f"--model {model} --ops 1000000 --clients 20 {more}")) for more in variants]
        row(model, *(f"{cost} ({cost.row()['verdict']})" for cost in costs))


def reach(bench: Bench) -> None:
    table("Reach: 10 clients, a late fault or none", "Model", "Level", "Consistent", "Violation")
    listing = subprocess.run([bench.binary, "models", "--json"], capture_output=True, text=True, check=True)
    for model in map(json.loads, listing.stdout.splitlines()):
        is_generated = any(model["faults"].values())
        if "serializable" in model["levels"] or not is_generated:
            continue
        for level in model["levels"]:
            options = f"--model {model['name']} --level {level} --clients 10"
            faults = model["faults"][level]
            row(
                model["name"],
                level,
                largest(bench, options),
                largest(bench, f"{options} --fault {faults[0]}") if faults else "",
            )


def largest(bench: Bench, options: str) -> str:
    for size in [100_000, 10_000, 1000, 100, 30]:
        cost = once([bench.binary, "check", bench.generate(f"{options} --ops {size}"), "--json", "--timeout", "2s"])
        if cost.row()["verdict"] != "unknown":
            return f"{size:,} in {cost.cpu:.2f} s"
    return "under 30"


def shapes(bench: Bench) -> None:
    table(f"Hard shapes: {SEEDS} seeds, 5 s each", "Workload", "Decided", "Median", "Slowest", "Longest counterexample")
    for name, options in HARD_SHAPES:
        histories = (bench.generate(options, seed=seed) for seed in range(SEEDS))
        costs = [once([bench.binary, "check", path, "--json", "--timeout", "5s"]) for path in histories]
        times = sorted(cost.cpu for cost in costs)
        decided = sum(cost.row()["verified"] is True for cost in costs)
        longest = max(int(str(cost.row()["counterexample_operations"] or 0)) for cost in costs)
        row(name, decided, f"{times[SEEDS // 2]:.2f} s", f"{times[-1]:.2f} s", longest or "")


def scans(bench: Bench) -> None:
    table("Scans: 1M operations, 10 clients", "Workload", "histsweep", "Times the reading")
    for model in ["kafka", "echo", "causal-reverse", "sequential-keys", "dirty-reads", "g2", "bank", "long-fork"]:
        cost = bench.check(bench.generate(f"--model {model} --ops 1000000 --clients 10"), "--jobs", "1")
        row(model, f"{cost} ({cost.row()['verdict']})", f"{cost.times_the_reading():.1f}x")


def partitions(bench: Bench) -> None:
    table("Under partitions: 10 clients", "Model", "Fault", "10,000", "100,000", "Ratio")
    for name, options, fault, script in PARTITIONED:
        model = []
        if script:
            (bench.work / "register.star").write_text(script)
            model = ["--model", str(bench.work / "register.star")]
        for planted in ["", f"--fault {fault}"]:
            small, large = (
                bench.check(bench.generate(f"{options} --ops {size} --clients 10 --partitions {planted}"), *model)
                for size in [10_000, 100_000]
            )
            cells = (f"{cost.cpu:.2f} s ({cost.row()['verdict']})" for cost in [small, large])
            row(name, fault if planted else "", *cells, f"{large.cpu / small.cpu:.1f}x")


def strategies(bench: Bench) -> None:
    """Only a build with the feature `internals` can leave a strategy out."""
    table(
        f"Search states with and without each strategy, up to {MOST_STATES:,}",
        "Strategy",
        "Workload",
        "With",
        "Without",
    )
    for name, options in SHOWCASES:
        check = [str(bench.binary), "check", str(bench.generate(f"--model {options}")), "--json"]
        cells = []
        for left_out in ["", name]:
            result = once(["env", f"HISTSWEEP_WITHOUT={left_out}", *check, "--max-states", str(MOST_STATES)]).row()
            cells.append("unknown" if result["verdict"] == "unknown" else f"{result['states']:,}")
        row(f"`{name}`", f"`{options}`", *cells)
