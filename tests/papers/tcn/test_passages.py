import json

import pytest
from official_files import parquet_bytes, write, write_lambada

from seqarena.datasets.store import DataStore
from seqarena.papers.tcn.readers.lambada import load_passages
from seqarena.utils.errors import InputError


@pytest.mark.parametrize("packed", [False, True])
def test_passages_are_whole_lines(tmp_path, packed):
    lines = write_lambada(tmp_path, packed)
    for split in ("valid", "test"):
        assert load_passages(DataStore(tmp_path), "lambada", split).texts == lines[split]


def test_stray_white_space_does_not_become_the_target(tmp_path):
    write(tmp_path / "lambada_test_plain_text.txt", "\ufeffa b \r\n\r\nc d")
    assert load_passages(DataStore(tmp_path), "lambada", "test").texts == ["a b", "c d"]


def test_passages_from_parquet(tmp_path):
    content = parquet_bytes(text=["a b", "c d"], domain=[None, None])
    write(tmp_path / "lambada/plain_text/validation-00000-of-00001.parquet", content)
    assert load_passages(DataStore(tmp_path), "lambada", "valid").texts == ["a b", "c d"]


def test_openai_passages_are_untouched(tmp_path):
    texts = [" “Yes,”\n\nshe  said", "a\u2028b c"]
    write(tmp_path / "lambada_test.jsonl", "\n".join(json.dumps({"text": text}, ensure_ascii=False) for text in texts))
    assert load_passages(DataStore(tmp_path), "lambada-openai", "test").texts == texts
    with pytest.raises(InputError, match="Choose from: test"):
        load_passages(DataStore(tmp_path), "lambada-openai", "valid")


@pytest.mark.parametrize("line", ['{"text": "cut', '{"passage": "a b"}', '{"text": 3}', '["a b"]', '{"text": "word"}'])
def test_a_bad_line_is_named(tmp_path, line):
    write(tmp_path / "lambada_test.jsonl", f'{{"text": "a b"}}\n{line}\n')
    with pytest.raises(InputError, match=r"lambada_test\.jsonl: line 2 "):
        load_passages(DataStore(tmp_path), "lambada-openai", "test")
