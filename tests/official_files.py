"""Writers of tiny data sets in their official formats and layouts.

Each `write_NAME(data_dir, ...)` writes into the data set's folder under `data_dir` and returns what it wrote, by split.
`load_text` and `load_tokens` read a corpus back.
"""

import gzip
import io
import json
import random
import struct
import tarfile
import zipfile
from types import SimpleNamespace

import numpy as np

from seqarena.datasets.text.corpora import CorpusSplit
from seqarena.tasks.text.tokenizers import TrainingLexicon

SPLITS = ("train", "valid", "test")
WORDS = "the cat dog bird sees likes chases a small big red <unk> N quick jumps over lazy fox".split()  # noqa: SIM905


def sentences(count, seed):
    """Sentences that walk through WORDS in steps of one or two, so that a small model can learn them."""
    rng, lines = random.Random(seed), []
    for _ in range(count):
        position, words = rng.randrange(len(WORDS)), []
        for _ in range(rng.randint(4, 12)):
            words.append(WORDS[position % len(WORDS)])
            position += rng.choice((1, 1, 1, 2))
        lines.append(" ".join(words))
    return lines


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def tar_bytes(files, compression=""):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as tar:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def zip_bytes(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet_bytes(**columns):
    import pyarrow.parquet

    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer)
    return buffer.getvalue()


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def load_text(store, name, split):
    source = CorpusSplit(store, name, split)
    return SimpleNamespace(text="".join(source.text.strings()), provenance=source.provenance)


def load_tokens(store, name, split, vocabulary):
    return TrainingLexicon(vocabulary).stream(CorpusSplit(store, name, split))


def write_mnist(data_dir, train=100, test=20):
    """Returns (images, labels) by split. An image is noise around a brightness that gives its label away."""
    rng, splits = np.random.default_rng(0), {}
    for split, prefix, count in (("train", "train", train), ("test", "t10k", test)):
        labels = rng.permutation(np.arange(count) % 10)
        images = (25 * labels[:, None, None] + rng.integers(0, 20, (count, 28, 28))).astype(np.uint8)
        write(data_dir / "mnist" / f"{prefix}-images-idx3-ubyte.gz", gzip.compress(idx_bytes(images)))
        write(data_dir / "mnist" / f"{prefix}-labels-idx1-ubyte.gz", gzip.compress(idx_bytes(labels)))
        splits[split] = images, labels
    return splits


def write_music(data_dir, name="jsb", pieces=(8, 3, 3), rolls=None):
    """Returns lists of (frames, 88) rolls by split: `rolls`, or major triads that rise by a semitone a frame."""
    from scipy.io import savemat

    if rolls is None:
        rng, rolls = np.random.default_rng(0), {split: [] for split in SPLITS}
        for split, count in zip(SPLITS, pieces, strict=True):
            for _ in range(count):
                frames = np.arange(rng.integers(6, 20))[:, None]
                rolls[split].append(np.zeros((len(frames), 88), np.uint8))
                rolls[split][-1][frames, 36 + (rng.integers(12) + frames) % 12 + [0, 4, 7]] = 1
    cells = {f"{split}data": np.empty((1, len(rolls[split])), object) for split in rolls}
    for split in rolls:
        for index, roll in enumerate(rolls[split]):
            cells[f"{split}data"][0, index] = roll
    buffer = io.BytesIO()
    savemat(buffer, cells, do_compression=True)
    file = {"jsb": "jsb_chorales/JSB_Chorales.mat", "nottingham": "nottingham/Nottingham.mat"}[name]
    write(data_dir / file, buffer.getvalue())
    return rolls


def spaced(lines):
    """The text of a PTB or WikiText file: each line begins and ends with a space, and a blank line is one space."""
    return "".join(f" {line} \n" if line else " \n" for line in lines)


def spelt_out(lines):
    """The text of a PTB character file."""
    return "".join(" ".join(line.replace(" ", "_")) + " \n " for line in lines)


def default_lines():
    return {"train": sentences(200, 0), "valid": sentences(20, 1), "test": sentences(20, 2)}


def write_ptb(data_dir, lines=None, characters=True):
    """Returns lists of lines by split."""
    lines = lines or default_lines()
    for split in lines:
        write(data_dir / "ptb" / f"ptb.{split}.txt", spaced(lines[split]))
        if characters:
            write(data_dir / "ptb" / f"ptb.char.{split}.txt", spelt_out(lines[split]))
    return lines


def write_wikitext(data_dir, lines=None, packed=False):
    """Returns lists of lines by split, with headings and blank lines."""
    lines = lines or {split: ["", "= Café =", "", *body, ""] for split, body in default_lines().items()}
    files = {f"wikitext-103/wiki.{split}.tokens": spaced(lines[split]) for split in lines}
    if packed:
        files = {"wikitext-103/wikitext-103-v1.zip": zip_bytes(files)}
    for name, content in files.items():
        write(data_dir / name, content)
    return lines


def write_text8(data_dir, length=8000, packed=False):
    """Returns the text by split: 90, 5 and 5 in a hundred of `length`, which should be a multiple of 20."""
    text = (" " + " ".join(sentences(length // 8, 0)).replace("<unk>", "zero").replace("N", "one"))[:length]
    name, content = ("text8.zip", zip_bytes({"text8": text})) if packed else ("text8", text)
    write(data_dir / "text8" / name, content)
    held_out = length // 20
    return {"train": text[: -2 * held_out], "valid": text[-2 * held_out : -held_out], "test": text[-held_out:]}


def write_enwik8(data_dir, packed=False):
    """Returns the whole text, which has characters of one, two and three bytes."""
    text = "".join(f"<page>\n  <text>{line} é 語</text>\n</page>\n" for line in sentences(200, 0))
    name, content = ("enwik8.zip", zip_bytes({"enwik8": text})) if packed else ("enwik8", text)
    write(data_dir / "enwik8" / name, content)
    return text


def write_lambada(data_dir, packed=False, word_list=WORDS):
    """Returns lists of lines by split: the novels' sentences in order, and the passages. Writes OpenAI's file too."""
    novels = {
        "train-novels/Adventure/first.txt": sentences(80, 3),
        "train-novels/Fantasy/second.txt": sentences(60, 4),
        "train-novels/Fantasy/third.txt": sentences(60, 5),
    }
    lines = {"train": [line for novel in novels.values() for line in novel], "valid": sentences(12, 6)}
    lines["test"] = sentences(16, 7)
    files = {
        "lambada_development_plain_text.txt": "\n".join(lines["valid"]) + "\n",
        "lambada_test_plain_text.txt": "\n".join(lines["test"]) + "\n",
    }
    if word_list:
        files["lambada-vocab-2.txt"] = "".join(f"{word}\t1\n" for word in sorted(word_list))
    texts = {name: "\n".join(novel) + "\n" for name, novel in reversed(novels.items())}
    if packed:
        files = {"lambada-dataset.tar.gz": tar_bytes({**files, "train-novels.tar": tar_bytes(texts)}, "gz")}
    else:
        files |= texts
    files["lambada_test.jsonl"] = "".join(json.dumps({"text": line}) + "\n" for line in lines["test"])
    for name, content in files.items():
        write(data_dir / "lambada" / name, content)
    return lines
