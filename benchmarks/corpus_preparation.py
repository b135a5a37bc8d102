"""Time and memory for preparing, reopening and training on a corpus of WikiText-103's format and size.

The text is generated: only its format, its counts and the Zipf-like spread of its words follow the real corpus.

    python benchmarks/corpus_preparation.py --folder DIR [--scale 0.01]

DIR is kept. It serves as a --data-dir afterwards, and DIR/cache as a SEQARENA_CACHE that holds the prepared arrays.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from seqarena.datasets.store import GENERATED_MARK, DataStore
from seqarena.datasets.text.corpora import load_tokens, load_vocabulary
from seqarena.runs.folder import open_run

# Tokens, with one <eos> for each line, and lines.
SPLITS = {"train": (103_227_021, 1_801_350), "valid": (217_646, 3_760), "test": (245_569, 4_358)}
VOCABULARY = 267_735  # with <eos> and <unk>
BLANK_SHARE = 0.35  # of lines, as in the real validation and test files
LINES_AT_A_TIME = 20_000
TRAINING_STEPS = 10
TARGETS = {"preparation_seconds": 180, "preparation_gigabytes": 2, "reopening_seconds": 1}


def make_words(count: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct words by rank, the frequent ones short, and a few with letters beyond ASCII."""
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = {"the": None, "<unk>": None}
    while len(words) < count:
        length = rng.integers(1, 4) + int(0.32 * np.log2(len(words)))
        words["".join(rng.choice(letters, length)) + ("é" if len(words) % 500 == 0 else "")] = None
    return np.array([f" {word}" for word in words], object)


def write_split(path: Path, words: np.ndarray, tokens: int, lines: int, rng: np.random.Generator) -> None:
    weights = rng.exponential(size=lines) * (rng.random(lines) > BLANK_SHARE)
    lengths = rng.multinomial(tokens - lines, weights / weights.sum())
    zipf = np.cumsum(1 / np.arange(1, len(words) + 1))
    firsts = range(0, lines, LINES_AT_A_TIME)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for first in firsts:
            ends = np.cumsum(lengths[first : first + LINES_AT_A_TIME])
            ranks = np.searchsorted(zipf, rng.random(ends[-1]) * zipf[-1])
            if first == 0 and "train" in path.name:  # every word occurs in training
                ranks[rng.choice(len(ranks), len(words), replace=False)] = np.arange(len(words))
            file.write("".join(np.insert(words[ranks], ends, " \n")))


def generate(folder: Path, scale: float) -> dict[str, int]:
    """Write the files unless they are there, and return the counts that preparing them must find."""
    sizes = {split: [max(round(count * scale), 10) for count in counts] for split, counts in SPLITS.items()}
    expected = {split: tokens for split, (tokens, _) in sizes.items()}
    expected["vocabulary"] = max(round(VOCABULARY * scale), 10)
    mark = folder / GENERATED_MARK
    if not mark.exists() and any(folder.glob("*")):
        sys.exit(f"{folder} holds files that this benchmark did not write. Name another --folder.")
    if not mark.exists() or mark.read_text() != json.dumps(expected):
        folder.mkdir(parents=True, exist_ok=True)
        mark.write_text("unfinished")
        rng = np.random.default_rng(0)
        words = make_words(expected["vocabulary"] - 1, rng)
        for split, (tokens, lines) in sizes.items():
            write_split(folder / f"wiki.{split}.tokens", words, tokens, lines, rng)
        mark.write_text(json.dumps(expected))
    return expected


def open_corpus(folder: Path) -> dict[str, float]:
    started = time.perf_counter()
    store = DataStore(folder)
    vocabulary = load_vocabulary(store, "wikitext-103")
    counts = {split: len(load_tokens(store, "wikitext-103", split, vocabulary).ids) for split in SPLITS}
    seconds = time.perf_counter() - started
    return {**counts, "vocabulary": len(vocabulary), "seconds": seconds, "gigabytes": peak_bytes() / 1e9}


def peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux ru_maxrss would include the peak of the parent, which generated the text.
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def output_of(command: list[str], folder: Path) -> dict[str, Any]:
    environment = {**os.environ, "SEQARENA_CACHE": str(folder / "cache"), "SEQARENA_OFFLINE": "1"}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def train_paper_tcn(folder: Path, steps: int) -> dict[str, float]:
    brief = ["--steps", str(steps), "--limit", "400", "--set", "train.valid_limit=400", "--set", "train.validations=2"]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "seqarena", "run", "wikitext-103", "tcn", "--preset", "paper", *brief]
        record = open_run(
            output_of([*command, "--data-dir", str(folder), "--out", out, "--json"], folder)["path"]
        ).record
    return {
        "parameters": record.parameters,
        "seconds_a_step": round(record.cost.train_seconds / steps, 2),
        "gigabytes": round(record.cost.process_peak_bytes / 1e9, 1),
        "training_loss_first_half": round(record.history[0].train_loss, 2),
        "training_loss_second_half": round(record.history[1].train_loss, 2),
    }


def in_fresh_process(folder: Path, expected: dict[str, int]) -> dict[str, float]:
    command = [sys.executable, __file__, "--folder", str(folder), "--open"]
    started = time.perf_counter()
    measured = output_of(command, folder)
    if any(measured[name] != count for name, count in expected.items()):
        sys.exit(f"Wrote {expected}, but read {measured}.")
    return {**measured, "process_seconds": time.perf_counter() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, required=True, help="where the generated files go, and stay")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the real size, up to 1")
    parser.add_argument("--open", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    if arguments.open:
        print(json.dumps(open_corpus(folder)))
        return
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    expected = generate(folder / "wikitext-103", arguments.scale)
    shutil.rmtree(folder / "cache" / "prepared" / "wikitext-103", ignore_errors=True)
    first, second = in_fresh_process(folder, expected), in_fresh_process(folder, expected)
    results = {
        "data": "generated",
        "scale": arguments.scale,
        "counts": expected,
        "training_file_bytes": (folder / "wikitext-103" / "wiki.train.tokens").stat().st_size,
        "preparation_seconds": round(first["seconds"], 2),
        "preparation_gigabytes": round(first["gigabytes"], 3),
        "reopening_seconds": round(second["seconds"], 3),
        "reopening_seconds_with_starting_python": round(second["process_seconds"], 3),
        "targets": TARGETS,
        "paper_tcn": train_paper_tcn(folder, TRAINING_STEPS),
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
