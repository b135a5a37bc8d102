"""Writers of tiny copies of the long-range data sets, as `official_files` has for the others.

Each returns what it wrote by split, as lists of (input, label). The input gives the label away.
"""

import io
import random
import wave

import numpy as np
from official_files import sentences, tar_bytes, write
from PIL import Image

OPERATORS = {
    "[MIN": min,
    "[MAX": max,
    "[MED": lambda values: int(np.median(values)),
    "[SM": lambda values: sum(values) % 10,
}
LRA = "lra/lra_release/lra_release"


def write_all(folder, files, archive=None):
    for name, content in ({archive: tar_bytes(files, "gz")} if archive else files).items():
        write(folder / name, content)


def write_imdb(data_dir, count=40, packed=False):
    splits, files = {}, {"aclImdb/train/unsup/0_0.txt": "Unlabelled.", "aclImdb/train/urls_pos.txt": "none"}
    for seed, split in enumerate(("train", "test")):
        splits[split] = []
        for number, sentence in enumerate(sentences(count, seed)):
            label = int(number >= count // 2)
            text = f"{('Très mauvais', 'Splendid')[label]} {split} {number}.<br />{sentence * (1 + number % 3)}"
            files[f"aclImdb/{split}/{('neg', 'pos')[label]}/{number}_{2 + 7 * label}.txt"] = text
            splits[split].append((text.encode(), label))
    write_all(data_dir / "imdb", files, "aclImdb_v1.tar.gz" if packed else None)
    return splits


def list_operation(rng, depth=1, deepest=10):
    """A tree by the published rules, one node at a time: its symbols, its form in the files, and its value."""
    if depth == deepest or (depth > 1 and rng.random() > 0.25):
        digit = rng.randrange(10)
        return [str(digit)], str(digit), digit
    operator = rng.choice(list(OPERATORS))
    arguments = [list_operation(rng, depth + 1, deepest) for _ in range(rng.randint(2, 10))]
    source = operator
    for part in [*(argument[1] for argument in arguments), "]"]:
        source = f"( {source} {part} )"
    symbols = [operator, *(symbol for argument in arguments for symbol in argument[0]), "]"]
    return symbols, source, OPERATORS[operator]([argument[2] for argument in arguments])


def write_listops(data_dir, count=12):
    rng, splits = random.Random(0), {}
    for split in ("train", "val", "test"):
        trees = [list_operation(rng, deepest=4) for _ in range(count)]
        lines = ["Source\tTarget", *(f"{source}\t{value}" for _, source, value in trees)]
        write(data_dir / LRA / f"listops-1000/basic_{split}.tsv", "\r\n".join(lines) + "\r\n")
        splits[split] = [(symbols, value) for symbols, _, value in trees]
    return splits


def write_retrieval(data_dir, count=12):
    splits = {}
    for seed, split in enumerate(("train", "eval", "test")):
        papers = [f"b'{split} {number} {text}'" for number, text in enumerate(sentences(count, seed))]
        papers[1] = '"' + papers[1]
        pairs = [((paper, paper if n % 2 else papers[n - 1]), n % 2) for n, paper in enumerate(papers)]
        lines = [f"{label:.1f}\tP05-1001\tW06-1002\t{first}\t{second}\n" for (first, second), label in pairs]
        write(data_dir / LRA / f"tsv_data/new_aan_pairs.{split}.tsv", "".join(lines))
        splits[split] = pairs
    return splits


def png_bytes(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def pathfinder_files(side=32, count=20, folder="curv_contour_length_14"):
    """The files by their paths in the archive, and what they hold."""
    rng, files, examples = np.random.default_rng(side), {}, []
    top = f"lra_release/lra_release/pathfinder{side}/{folder}"
    for number in range(count):
        label, batch = number % 2, number // 200
        pixels = (150 * label + rng.integers(0, 100, (side, side))).astype(np.uint8)
        files[f"{top}/imgs/{batch}/sample_{number}.png"] = png_bytes(pixels)
        line = f"imgs/{batch} sample_{number}.png {number} {label} 1.0 14 4 2 0.5 1 1\n"
        files[f"{top}/metadata/{batch}.npy"] = files.get(f"{top}/metadata/{batch}.npy", "") + line
        examples.append((pixels.tobytes(), label))
    return files, examples


def write_pathfinder(data_dir, side=32, count=20, folder="curv_contour_length_14", packed=False):
    files, examples = pathfinder_files(side, count, folder)
    write_all(data_dir / "lra", files, "lra_release.gz" if packed else None)
    return examples


CIFAR_BATCHES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")


def cifar_batches(count=4):
    """By file: the colour planes, as (count, 3072), and the labels."""
    rng, batches = np.random.default_rng(0), {}
    for name in CIFAR_BATCHES:
        labels = rng.integers(0, 10, count)
        batches[name] = (20 * labels[:, None] + rng.integers(0, 70, (count, 3072))).astype(np.uint8), labels.tolist()
    return batches


def write_cifar(data_dir, count=4):
    batches = cifar_batches(count)
    for name, (planes, labels) in batches.items():
        records = np.column_stack([labels, planes]).astype(np.uint8)
        write(data_dir / f"cifar10/cifar-10-batches-bin/{name}.bin", records.tobytes())
    return batches


def wav_bytes(samples, rate=16_000, channels=1):
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as clip:
        clip.setparams((channels, 2, rate, 0, "NONE", ""))
        clip.writeframes(np.asarray(samples, "<i2").tobytes())
    return buffer.getvalue()


def write_speech(data_dir, speakers=8, packed=False):
    """Labels are words. Speaker 0 is for testing and speaker 1 for validation; speaker 2's clips are short."""
    rng, splits = np.random.default_rng(0), {"train": [], "valid": [], "test": []}
    files = {"./_background_noise_/hum.wav": wav_bytes(np.zeros(40_000)), "./yes/._hidden.wav": "Mac OS X"}
    lists = {"train": "", "valid": "", "test": "zero/absent_nohash_0.wav\n"}
    for pitch, word in enumerate(("yes", "no", "backward"), 1):
        for speaker in range(speakers):
            times = np.arange(12_000 if speaker == 2 else 16_000)
            samples = (3000 * np.sin(times * pitch / 5) + rng.integers(-300, 300, len(times))).astype(np.int16)
            name, split = f"{word}/{speaker:08x}_nohash_0.wav", {0: "test", 1: "valid"}.get(speaker, "train")
            files[f"./{name}"], lists[split] = wav_bytes(samples), f"{lists[split]}{name}\n"
            splits[split].append((samples, word))
    files |= {"./validation_list.txt": lists["valid"], "./testing_list.txt": lists["test"]}
    write_all(data_dir / "speech_commands", files, "speech_commands_v0.02.tar.gz" if packed else None)
    return splits
