"""Long Range Arena's archive holds some of its data twice, and the outer copy is truncated."""

import pytest
from long_range_files import pathfinder_files, write_all

from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.lra.readers.pathfinder import load_pathfinder

TABLE = "listops-1000/basic_test.tsv"


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_the_inner_copy_is_read(tmp_path, packed, order):
    inner = pathfinder_files(128, count=6)[0] | {f"lra_release/lra_release/{TABLE}": "whole"}
    outer = {name.removeprefix("lra_release/"): content for name, content in pathfinder_files(128, count=2)[0].items()}
    outer |= {name: b"cut" for name in outer if name.endswith("_1.png")} | {f"lra_release/{TABLE}": "cut"}
    write_all(tmp_path / "lra", dict([*outer.items(), *inner.items()][::order]), "lra_release.gz" if packed else None)
    for folder in [tmp_path, *[tmp_path / "lra" / "lra_release"] * (not packed)]:
        assert len(load_pathfinder(DataStore(folder), 128, 14)) == 6
        assert DataStore(folder).locate("lra", "listops/test").paths[0].read_text() == "whole"
