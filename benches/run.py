"""Reproduces the tables of docs/internals/benchmarks.md: histsweep and its peers on the same files, in one run.

Needs Linux, cargo, openssl, GNU time and pyarrow. The peers come from crates.io and are built under target/.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import beside_peers
import own_models
import own_records
import pipeline
import predicates
import reach
import reading
from bench import ROOT, Bench
from beside_peers import ADYA, PEERS

TABLES: dict[str, Callable[[Bench], None]] = {
    "floor": reading.floor,
    "scale": reading.scale,
    "readers": reading.readers,
    "many-histories": own_records.many_histories,
    "adapter": own_records.adapter,
    "objects": beside_peers.objects,
    "containers": reach.containers,
    "transactions": beside_peers.transactions,
    "weak-levels": beside_peers.weak_levels,
    "predicates": predicates.predicates,
    "scans": reach.scans,
    "inputs": beside_peers.inputs,
    "own-models": own_models.own_models,
    "reduction": pipeline.reduction,
    "bundles": pipeline.bundles,
    "pipeline": pipeline.pipeline,
    "repeated-bugs": pipeline.repeated_bugs,
    "shapes": reach.shapes,
    "reach": reach.reach,
    "partitions": reach.partitions,
    "strategies": reach.strategies,
}


def build(binary_given: bool) -> None:
    cargo = partial(subprocess.run, check=True, cwd=ROOT)
    if not binary_given:
        # The feature lets the table of strategies leave each out, and changes nothing else.
        cargo(
            ["cargo", "build", "--release", "--locked", "--features", "internals", "--bins", "--example", "own_model"]
        )
    peer = ["--manifest-path", "benches/peers/Cargo.toml", "--examples"]
    cargo(["cargo", "build", "--release", *peer, "--target-dir", str(PEERS)])
    if not ADYA.exists():
        cargo(["cargo", "install", "adya@0.1.0", "--no-default-features", "--root", str(PEERS)])


def main() -> None:
    default = ROOT / "target" / "release" / "histsweep"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES), help="the tables to make")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--binary", type=Path, default=default, help="a build to measure, in place of a fresh one")
    parser.add_argument("--recorded", type=Path, nargs="+", default=[], help="keyed register histories of your own")
    parser.add_argument("--recorded-lists", type=Path, nargs="+", default=[], help="list-append histories of your own")
    parser.add_argument("--recorded-stores", type=Path, nargs="+", default=[], help="CSV runs of a log or a map")
    parser.add_argument("--recorded-sql", type=Path, nargs="+", default=[], help="tables of SQL statements")
    parser.add_argument("--etcd", type=Path, nargs="+", default=[], help="reports of etcd's robustness tests")
    parser.add_argument("--archives", type=Path, nargs="+", default=[], help="archives of your own to sweep")
    parser.add_argument("--awdit", type=Path, help="a binary of AWDIT, the peer at the weak isolation levels")
    parser.add_argument("--huge", action="store_true", help="add the rows that need 15 GB of disk and 8 GB of memory")
    args = parser.parse_args()
    build(args.binary != default)
    with tempfile.TemporaryDirectory() as work:
        for name in args.only:
            TABLES[name](Bench(args, Path(work)))


if __name__ == "__main__":
    main()
