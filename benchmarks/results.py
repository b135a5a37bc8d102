"""Runs the commands of results.toml, each on one thread, and keeps the records that docs/papers is made from.

    python benchmarks/results.py [TABLE | TABLE/ENTRY ...] && python tools/generate.py

All of them take many hours. It resumes where it stopped, and two of it can work on different entries at once.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

RECORDS = Path(__file__).parent / "records"


def entries() -> dict[str, dict[str, Any]]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {f"{table}/{name}": entry for table, own in tables.items() for name, entry in own.items()}


def printed(command: str, out: Path) -> dict[str, Any]:
    words = [sys.executable, "-m", "seqarena", *shlex.split(command), "--json", "--out", str(out)]
    done = subprocess.run(words, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"})
    if not done.stdout:  # a run that diverged still has a record, and belongs on the page
        sys.exit(done.returncode)
    return json.loads(done.stdout)


def run_folders(entry: dict[str, Any], out: Path) -> Iterator[Path]:
    for seed in entry.get("seeds", [None]):
        document = printed(entry["command"] + f" --seed {seed}" * (seed is not None), out)
        yield from (Path(run["path"]) for run in document.get("runs", [document]))


def keep(runs: list[Path], folder: Path) -> None:
    """In place of the folder's earlier records. Weights are left out."""
    shutil.rmtree(folder, ignore_errors=True)
    for run in runs:
        (folder / run.name).mkdir(parents=True)
        shutil.copy(run / "record.json", folder / run.name)


def keep_profile(command: str, out: Path, file: Path) -> None:
    document = {name: value for name, value in printed(command, out).items() if name != "report"}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/results"))
    asked, known = parser.parse_args(), entries()
    chosen = {name: [key for key in known if name in (key, key.partition("/")[0])] for name in asked.names or known}
    if unknown := [name for name, keys in chosen.items() if not keys]:
        parser.error(f"results.toml has no table or entry {unknown[0]}")
    for keys in chosen.values():
        for key in keys:
            if known[key]["command"].startswith("profile"):
                keep_profile(known[key]["command"], asked.out, RECORDS / f"{key}.json")
            else:
                keep(list(run_folders(known[key], asked.out)), RECORDS / key)


if __name__ == "__main__":
    main()
