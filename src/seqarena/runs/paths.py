"""Stores the paths of a user's code and data relative to their study, so that it opens on another machine.

The study is the folder that holds the output folder, or else the working directory if the run lies beneath it. A
record says where that is, from the run's own folder. In memory, every path is absolute.
"""

import os
import re
from pathlib import Path
from typing import Any

_REFERENCES = ("model_reference", "task_reference")
_START = r"(^|\+|hf:)"  # of a path within a reference, as in bert+/study/my.py:build@hf:/study/weights
_RELATIVE = re.compile(rf"{_START}\./")
_STUDY = "study_folder"


def made_relative(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A path outside the study stays as it is."""
    folder = folder.resolve()
    roots = [root for root in (output_folder(folder).parent, Path.cwd()) if root in folder.parents[:-1]]

    def within(root: Path) -> dict[str, str]:
        inside = re.compile(_START + re.escape(f"{root}{os.sep}"))
        named = (name for name in _REFERENCES if inside.search(record[name] or ""))
        return {name: inside.sub(r"\1./", record[name]).replace(os.sep, "/") for name in named}

    root = max(roots, key=lambda root: len(within(root)), default=None)
    if root is None or not (moved := within(root)):
        return record
    return record | moved | {_STUDY: "/".join([".."] * len(folder.relative_to(root).parts))}


def made_absolute(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A run that was taken out of its study looks in the working directory."""
    if _STUDY not in record:
        return record
    study = Path(os.path.normpath(folder.resolve() / record[_STUDY]))

    def resolved(reference: str) -> str:
        def located(match: re.Match[str]) -> str:
            rest = reference[match.end() :]
            file = re.sub(r"(\.py):.*", r"\1", rest)
            root = next((root for root in (study, Path.cwd()) if os.path.exists(root / file)), study)  # noqa: PTH110
            return f"{match[1]}{root}{os.sep}"

        return _RELATIVE.sub(located, reference).replace("/", os.sep)

    return record | {name: resolved(record[name]) for name in _REFERENCES if _RELATIVE.search(record.get(name) or "")}


def output_folder(run: Path) -> Path:
    """What was given as --out for the run in this folder."""
    out = run.parent.parent
    if out.name == "evaluations" and (out.parent / "record.json").is_file():
        return output_folder(out.parent)
    return out.parent if out.name == "trials" else out
