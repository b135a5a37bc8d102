"""Small files of the kinds that users bring, and their tasks, opened without a model."""

import csv
import zipfile
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from seqarena.study.open_task import open_task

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


def workbook(name, **sheets):
    space = "http://schemas.openxmlformats.org"

    def cell(column, row, value):
        place = f"{chr(65 + column)}{row}"
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'

    with zipfile.ZipFile(name, "w") as file:
        listing = "".join(f'<sheet name="{each}" sheetId="{n}" r:id="r{n}"/>' for n, each in enumerate(sheets, 1))
        file.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{space}/officeDocument/2006/relationships"><sheets>{listing}</sheets></workbook>',
        )
        link = '<Relationship Id="{}" Type="' + space + '/officeDocument/2006/relationships/{}" Target="{}"/>'
        links = "".join(link.format(f"r{n}", "worksheet", f"worksheets/{n}.xml") for n in range(1, len(sheets) + 1))
        file.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        book = link.format("r", "officeDocument", "xl/workbook.xml")
        file.writestr("_rels/.rels", f"<Relationships>{book}</Relationships>")
        for number, rows in enumerate(sheets.values(), 1):
            cells = ("".join(cell(n, row, each) for n, each in enumerate(own)) for row, own in enumerate(rows, 1))
            text = "".join(f'<row r="{row}">{own}</row>' for row, own in enumerate(cells, 1))
            file.writestr(f"xl/worksheets/{number}.xml", f"<worksheet><sheetData>{text}</sheetData></worksheet>")
    return name
