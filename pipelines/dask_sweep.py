#!/usr/bin/env python3
"""Run `histsweep sweep` as shards on a Dask cluster, and merge them.

Needs `pip install distributed`. Every worker must see the binary, the archive and --out at the same paths.

example:
  dask_sweep.py --out results --shards 16 -- store/ --timeout 30s
"""

# Dask's constructors have no annotations.
# mypy: allow-untyped-calls

import argparse
import fcntl
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distributed import Client, LocalCluster, as_completed

# Exit codes of histsweep.
SUCCESS, FAIL_ON_MATCHED, USAGE, ERROR = 0, 1, 2, 4
LOOPBACK = "127.0.0.1"


def sweep_shard(command: list[str], out: Path, directory: Path) -> tuple[int, str]:
    """Return the exit code and what to say of it. Raises on a failure that another attempt may not have."""
    out.mkdir(parents=True, exist_ok=True)
    with open(out / ".histsweep.lock", "a") as lock:
        # The sweep of a Dask worker that died lives on; once it ends, this one reuses its rows.
        fcntl.flock(lock, fcntl.LOCK_EX)
    done = subprocess.run([*command, "--out", str(out)], cwd=directory, capture_output=True, text=True, check=False)
    if done.returncode not in (SUCCESS, FAIL_ON_MATCHED, USAGE):
        raise RuntimeError(f"exit {done.returncode}: {done.stderr.strip()}")
    return done.returncode, done.stderr.strip() if done.returncode == USAGE else done.stdout.partition("\n")[0]


@contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator[Client]:
    if scheduler:
        with Client(scheduler) as client:
            yield client
        return
    # Whoever can reach a Dask port can run code, so the local cluster listens on loopback only.
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


def run_shards(client: Client, command: list[str], outs: list[Path], retries: int) -> list[int]:
    """Return each shard's exit code, or only the first that says the command is wrong."""
    shards = {}
    for index, out in enumerate(outs, 1):
        shard = f"{index}/{len(outs)}"
        arguments = ([*command, "--shard", shard], out, Path.cwd())
        shards[client.submit(sweep_shard, *arguments, pure=False, retries=retries)] = shard
    codes = []
    for future in as_completed(shards):
        error = future.exception()
        code, words = (ERROR, f"failed: {error}") if error else future.result()
        codes.append(code)
        print(f"[{len(codes)}/{len(outs)}] shard {shards[future]}: {words}", file=sys.stderr, flush=True)
        if code == USAGE:
            return [USAGE]
    return codes


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the results directory; shards go in its .shards")
    parser.add_argument("--shards", type=positive, default=8, help="keep it the same to reuse rows (default: 8)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a running scheduler (default: a local cluster)")
    parser.add_argument("--workers", type=positive, default=2, help="workers of the local cluster (default: 2)")
    parser.add_argument("--retries", type=int, default=2, help="further attempts at a failed shard (default: 2)")
    parser.add_argument("--histsweep", default=os.environ.get("HISTSWEEP", "histsweep"), help="the binary")
    parser.add_argument("sweep", nargs="+", metavar="ARGUMENT", help="after --, the arguments of `histsweep sweep`")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    command = [args.histsweep, "sweep", *args.sweep]
    if not any(argument.startswith(("--jobs", "-j")) for argument in args.sweep):
        # A scheduler gives a task one thread; the local workers share this machine's cores.
        command += ["--jobs", str(1 if args.scheduler else max(1, (os.cpu_count() or 1) // args.workers))]
    outs = [args.out.resolve() / ".shards" / f"{index}-of-{args.shards}" for index in range(1, args.shards + 1)]
    with connect(args.scheduler, args.workers) as client:
        codes = run_shards(client, command, outs, args.retries)
    if max(codes) > FAIL_ON_MATCHED:
        print("nothing was merged; put that right and run the same command to resume", file=sys.stderr)
        return max(codes)
    prune = ["--prune"] if "--prune" in args.sweep else []
    merged = subprocess.run([args.histsweep, "merge", *outs, "--out", args.out, *prune], check=False)
    return merged.returncode or max(codes)


if __name__ == "__main__":
    sys.exit(main())
