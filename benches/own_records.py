"""What it costs to bring a harness's own files: many histories in one table, and records that need an adapter."""

import csv
import json
import os
from pathlib import Path

from bench import Bench, row, table
from pipeline import sweep

SEEDS = 5_000
OPERATIONS_PER_SEED = 40

ADAPTER = """
TYPES = {"done": "ok", "refused": "fail", "lost": "info"}

def adapt(record):
    if "begin" in record:
        begin = record["begin"]
        return {"type": "invoke", "process": record["worker"], "f": begin["verb"], "value": begin["argument"]}
    end = record["end"]
    return {"type": TYPES[end["outcome"]], "process": record["worker"], "value": end["result"]}
"""
OUTCOMES = {"ok": "done", "fail": "refused", "info": "lost"}


def seeds_as_files_and_table(bench: Bench) -> tuple[Path, Path]:
    """The same short runs as a CSV file each, and as one Parquet file. pyarrow writes that."""
    import pyarrow.csv  # type: ignore[import-untyped]
    import pyarrow.parquet  # type: ignore[import-untyped]

    folder, joined = bench.work / "seeds", bench.work / "seeds.csv"
    folder.mkdir()
    names = ["client", "call", "return", "status", "f", "input", "output"]
    with joined.open("w", newline="") as out:
        writer = csv.writer(out)
        writer.writerow(["seed", *names])
        for seed in range(SEEDS):
            source = bench.generate(f"--model register --ops {OPERATIONS_PER_SEED}", seed=seed)
            with bench.convert(source, "seed.csv").open(newline="") as converted:
                rows = [[cells[name] for name in names] for cells in csv.DictReader(converted)]
            with (folder / f"{seed}.csv").open("w", newline="") as own:
                csv.writer(own).writerows([names, *rows])
            writer.writerows([seed, *cells] for cells in rows)
    parquet = joined.with_suffix(".parquet")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(joined), parquet)
    os.sync()
    return folder, parquet


def as_own_records(events: Path, path: Path) -> Path:
    with events.open() as lines, path.open("w") as out:
        for event in map(json.loads, lines):
            if event.get("type") == "invoke":
                record = {"begin": {"verb": event["f"], "argument": event["value"]}}
            elif "type" in event:
                record = {"end": {"outcome": OUTCOMES[event["type"]], "result": event["value"]}}
            else:
                continue
            out.write(json.dumps({"worker": event["process"], **record}, separators=(",", ":")) + "\n")
    return path


def many_histories(bench: Bench) -> None:
    table("Many histories in one table", "Workload", "Wall time", "CPU time", "Against the files (wall, CPU)")
    folder, parquet = seeds_as_files_and_table(bench)
    files = sweep(bench, folder)
    for name, cost in [(f"{SEEDS:,} CSV files", files), ("The same as one Parquet file", sweep(bench, parquet))]:
        ratios = f"{cost.wall / files.wall:.2f}, {cost.cpu / files.cpu:.2f}"
        row(name, f"{cost.wall:.2f} s", f"{cost.cpu:.2f} s", ratios)


def adapter(bench: Bench) -> None:
    table("An adapter on 1M records of JSON Lines", "Jobs", "Reading", "Reading what it made", "Ratio")
    raw = as_own_records(bench.generate("--ops 500000 --clients 10"), bench.work / "raw.jsonl")
    script = bench.work / "records.star"
    script.write_text(ADAPTER)
    adapted = bench.convert(raw, "adapted.jsonl", "--adapter", str(script))
    for jobs in ["1", "2"]:
        own = bench.check(raw, "--adapter", str(script), "--jobs", jobs).milliseconds("parse_ms")
        plain = bench.check(adapted, "--jobs", jobs).milliseconds("parse_ms")
        row(jobs, f"{own:.0f} ms", f"{plain:.0f} ms", f"{own / plain:.1f}x")
