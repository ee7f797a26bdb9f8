"""What every table needs: the binary, generated histories, and Markdown."""

import argparse
import subprocess
from pathlib import Path

from measure import Cost, best, once

ROOT = Path(__file__).resolve().parent.parent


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
        self.recorded_stores: list[Path] = args.recorded_stores
        self.recorded_sql: list[Path] = args.recorded_sql
        self.etcd: list[Path] = args.etcd
        self.archives: list[Path] = args.archives
        self.awdit: Path | None = args.awdit
        self.huge: bool = args.huge
        self.work = work

    def generate(self, options: str, path: Path | None = None, seed: int = 0) -> Path:
        path = path or self.work / "history.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        seeded = ["--seed", str(self.seed + seed)]
        subprocess.run([self.binary, "gen", *seeded, *options.split(), "--out", path, "--force"], check=True)
        return path

    def convert(self, source: Path, name: str = "recorded.jsonl", *options: str) -> Path:
        path = self.work / name
        subprocess.run([self.binary, "convert", source, "--out", path, "--force", *options], check=True)
        return path

    def check(self, path: Path, *options: str) -> Cost:
        return best(lambda: once([self.binary, "check", path, "--json", *options]))
