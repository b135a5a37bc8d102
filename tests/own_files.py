"""Small files of the kinds that users bring, and their tasks, opened without a model."""

import csv
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from seqarena.scoring.tasks.eval_split import open_task

WORDS = ("good", "bad", "café", "film", "plot", "dull", "great", "naïve", "story", "actor")


def write(name, **columns):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    return name


def opened(name, **fields):
    return open_task(name, "quick", [{f"task.{key}": value for key, value in fields.items()}], None)[1]


def identity(task):
    return [task.provenance(split).fingerprint for split in ("train", "valid", "test")]


def warned(task):
    return "\n".join(task.warnings("test"))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).round(3)


def days(count):
    return np.datetime64("2024-01-01") + np.arange(count)


def sentences(count, seed=0):
    return [" ".join(words) for words in np.random.default_rng(seed).choice(WORDS, (count, 7))]


def write_tone(path, pitch, rate=16_000, seconds=0.1):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, rate, (2**14 * np.sin(2 * np.pi * pitch * np.arange(int(rate * seconds)) / rate)).astype("<i2"))


def write_tones(folder):
    for label, pitch in (("low", 200), ("high", 3000)):
        for number in range(12):
            write_tone(f"{folder}/{label}/speaker{number % 6}_{number}.wav", pitch + number)
    return folder
