import json
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest


@pytest.fixture
def write(here):
    """Write text or bytes as they are, or columns in the format that the name ends in."""

    def write(name, content=None, **columns):
        path = Path(name)
        lists = {key: [np.asarray(cell).tolist() for cell in column] for key, column in columns.items()}
        rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".npz":
            np.savez(path, **columns)
        elif path.suffix == ".parquet":
            pyarrow.parquet.write_table(pyarrow.table(lists), path)
        elif path.suffix == ".json":
            path.write_text(json.dumps(rows))
        elif path.suffix == ".jsonl":
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        else:
            separator = "\t" if path.suffix == ".tsv" else ","
            cells = [[f'"{cell}"' if isinstance(cell, list) else str(cell) for cell in row.values()] for row in rows]
            path.write_text("".join(f"{separator.join(row)}\n" for row in [list(lists), *cells]))
        return name

    return write
