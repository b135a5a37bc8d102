"""Time and memory for preparing and reopening a corpus, beside the tokeniser's own speed.

    python benchmarks/corpus_preparation.py --folder DIR [--megabytes 2000] [--tokenizer bpe:2048] [--form jsonl]

The text is generated: documents of made-up words whose frequencies follow Zipf's law. DIR is deleted afterwards.
Preparing is all that a run does with its data before the first step. The tokeniser's own speed is that of
`encode_batch_fast` on a sample of the same documents, in memory, with its result thrown away.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow.parquet

from seqarena.core.registry import SPLITS
from seqarena.core.task import BatchRequest
from seqarena.study.open_task import open_task

WORDS, WORDS_A_BATCH, WORDS_A_DOCUMENT, WORDS_A_LINE = 200_000, 200_000, 600, 50
SAMPLED_BATCHES = 20  # of about a megabyte
TARGETS = {"share_of_the_tokenisers_speed": 0.8, "gigabytes": 1, "reopening_seconds": 1}


def batches_of_documents() -> Iterator[list[str]]:
    """Frequent words are short, and a few have letters beyond ASCII."""
    rng, letters = np.random.default_rng(0), np.array(list("abcdefghijklmnopqrstuvwxyz"))
    lengths = rng.integers(1, 4, WORDS) + (0.35 * np.log2(1 + np.arange(WORDS))).astype(int)
    spelt = ("".join(row[:length]) for row, length in zip(rng.choice(letters, (WORDS, 10)), lengths, strict=True))
    words = np.array([f" {word}{'é' * (rank % 500 == 499)}" for rank, word in enumerate(spelt)] + [".\n"], object)
    while True:
        ranks = (WORDS ** rng.random(WORDS_A_BATCH)).astype(int) - 1
        ranks[rng.random(WORDS_A_BATCH) < 1 / WORDS_A_LINE] = WORDS
        cuts = np.unique(rng.integers(1, WORDS_A_BATCH, WORDS_A_BATCH // WORDS_A_DOCUMENT))
        yield ["".join(part) for part in np.split(words[ranks], cuts)]


def generate(folder: Path, size: int, form: str) -> int:
    """In shards of about 100 MB. Returns the bytes of text."""
    batches, written, shard = batches_of_documents(), 0, 0
    folder.mkdir(parents=True)
    while written < size:
        documents: list[str] = []
        goal = min(size, written + 100_000_000)
        while written < goal:
            documents += (batch := next(batches))
            written += sum(len(each.encode()) for each in batch)
        path, shard = folder / f"shard_{shard:05}.{form}", shard + 1
        if form == "parquet":
            pyarrow.parquet.write_table(pyarrow.table({"text": documents}), path, compression="zstd")
        else:
            with pyarrow.output_stream(path, "detect") as file:
                file.writelines(f"{json.dumps({'text': each})}\n".encode() for each in documents)
    return written


def open_corpus(folder: Path, tokenizer: str) -> dict[str, float]:
    started, cpu = time.perf_counter(), time.process_time()
    task = open_task(folder / "corpus", "quick", [{"task.tokenizer": tokenizer}], None)[1]
    tokens = sum(task.size(split) for split in SPLITS)
    task.train_batches(BatchRequest(seed=0, step=0, size=8))
    task.warnings("test")
    for split in SPLITS[1:]:
        next(task.eval_batches(split, 8, None))
    (folder / "tokenizer.json").write_text(task.lexicon.tokenizer.document, encoding="utf-8")
    times = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    return times | {"tokens": tokens, "gigabytes": peak_bytes() / 1e9}


def peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux ru_maxrss would include the peak of the parent, which generated the text.
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def in_fresh_process(folder: Path, tokenizer: str) -> dict[str, float]:
    command = [sys.executable, __file__, "--folder", str(folder), "--tokenizer", tokenizer, "--open"]
    started = time.perf_counter()
    printed = subprocess.check_output(command, env=os.environ | {"SEQARENA_CACHE": str(folder / "cache")})
    return json.loads(printed) | {"process_seconds": time.perf_counter() - started}


def tokenisers_own(file: Path) -> dict[str, float]:
    """Seconds for a byte, once its cache of words is warm."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(file))
    first, *batches = islice(batches_of_documents(), 1 + SAMPLED_BATCHES)
    tokenizer.encode_batch_fast(first, add_special_tokens=False)
    started, cpu = time.perf_counter(), time.process_time()
    for batch in batches:
        tokenizer.encode_batch_fast(batch, add_special_tokens=False)
    times = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    size = sum(len(each.encode()) for batch in batches for each in batch)
    return {name: each / size for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, required=True, help="a new folder, with room for three times the size")
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--tokenizer", default="bpe:2048")
    parser.add_argument("--form", default="jsonl", choices=["jsonl", "jsonl.gz", "jsonl.zst", "parquet"])
    parser.add_argument("--open", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    if arguments.open:
        print(json.dumps(open_corpus(folder, arguments.tokenizer)))
        return
    if folder.exists():
        parser.error(f"{folder} exists, and would be deleted afterwards. Name a new --folder.")
    try:
        size = generate(folder / "corpus", arguments.megabytes * 10**6, arguments.form)
        first, second = (in_fresh_process(folder, arguments.tokenizer) for _ in range(2))
        own = tokenisers_own(folder / "tokenizer.json")
        cached = sum(file.stat().st_size for file in (folder / "cache").rglob("*") if file.is_file())
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    results = {
        "data": "generated",
        "bytes": size,
        "tokens": first["tokens"],
        **{f"preparation_{name}": round(first[name], 2) for name in ("seconds", "cpu_seconds", "gigabytes")},
        **{f"tokenisers_own_{name}": round(each * size, 2) for name, each in own.items()},
        **{f"share_of_its_speed_by_{name}": round(each * size / first[name], 3) for name, each in own.items()},
        **{f"reopening_{name}": round(second[name], 3) for name in ("seconds", "cpu_seconds")},
        "reopening_seconds_with_starting_python": round(second["process_seconds"], 3),
        "cache_bytes": cached,
        "targets": TARGETS,
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
