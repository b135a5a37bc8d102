"""Files as people and spreadsheets save them give the clean file's result, or a message with the place and the fix."""

import gzip
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from support import cli

from seqarena import InputError, score
from seqarena.datasets.io import text_file
from seqarena.own_data.tables.formats import json_table
from seqarena.study.study_file import read_study

CLEAN = "id,prediction,target,length\né,1234.5,1232.5,1\nb,-0.5,0.5,1\nc,3,3,2\n"
SEMICOLONS = CLEAN.replace(",", ";")
COLUMNS = {"prediction": [1234.5, -0.5, 3], "target": [1232.5, 0.5, 3], "length": [1, 1, 2]}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)

ORDINARY = {
    "byte-order-mark.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.encode("cp1252"),
    "utf-16.csv": CLEAN.encode("utf-16"),
    "utf-16-unmarked.csv": CLEAN.encode("utf-16-be"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no-last-line-end.csv": CLEAN.rstrip(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "tabs.csv": CLEAN.replace(",", "\t"),
    "semicolons.csv": SEMICOLONS,
    "sep-line.csv": f"sep=;\n{SEMICOLONS}",
    "decimal-commas.csv": SEMICOLONS.replace(".", ","),
    "thousands-points.csv": SEMICOLONS.replace(".", ",").replace("123", "1.23"),
    "thousands-commas.csv": SEMICOLONS.replace("123", "1,23"),
    "thousands-spaces.csv": SEMICOLONS.replace(".", ",").replace("123", "1\xa023"),
    "typographic-minus.csv": CLEAN.replace("-", "−"),
    "full-width-digits.csv": CLEAN.replace("1234.5", "１２３４．５"),
    "title.csv": f"Results, final\n\n{CLEAN}",
    "blank-rows.csv": CLEAN.replace("\nb", "\n\n,,,\nb") + "\n\n",
    "header-case-and-spaces.csv": CLEAN.replace("prediction,target,length", " Prediction , TARGET (mm),LENGTH"),
    "all-quoted.csv": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "line-end-in-a-cell.csv": CLEAN.replace("\nb", '\n"b\nb"'),
    "trailing-separators.csv": CLEAN.replace("\n", ",\n"),
    "untidy.jsonl": f"\ufeff{LINES}".replace("\n", "\r\n \r\n"),
    "lines.json": LINES,
    "array.jsonl": json.dumps(ROWS),
    "numbers-as-text.jsonl": re.sub(r"-?[\d.]+", r'"\g<0>"', LINES),
    "wrapped.json": json.dumps({"model": "mine", "rows": ROWS}),
    "columns.json": json.dumps(COLUMNS),
    "by-id.json": json.dumps(dict(zip("abc", ROWS, strict=True))),
    "pandas-columns.json": json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
    "pandas-split.json": json.dumps({"columns": [*COLUMNS], "index": [0, 1, 2], "data": [[*r.values()] for r in ROWS]}),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_gives_the_clean_result(write, name):
    document = score(write(name, ORDINARY[name]), "mae", by="length")
    assert (document["count"], document["metrics"]) == (3, {"mae": 1})
    assert document["groups"]["length=1"]["metrics"] == {"mae": 1.5}


@pytest.mark.parametrize("name", ["windows.csv", "utf-16.csv", "decimal-commas.csv", "title.csv"])
def test_a_targets_file_is_read_alike(write, name):
    file = write("p.jsonl", id=["c", "b", "é"], prediction=[3, 0.5, 1229.5])
    assert score(file, "mae", targets=write(name, ORDINARY[name]))["metrics"] == {"mae": 1}


def test_a_first_label_that_could_be_a_header_is_kept(write):
    document = score(write("p.txt", "true\nfalse\ntrue\ntrue\n"), "accuracy", targets=write("t.txt", "true\n" * 4))
    assert (document["count"], document["metrics"]) == (4, {"accuracy": 0.75})


def test_rows_and_line_numbers_hold_across_blocks(write, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 50)
    text = "note,prediction,target\n" + "".join(f'"a\n{"b" * n}",{n},0\n' for n in range(40))
    assert score(write("a.csv", text), "mae")["metrics"] == {"mae": 19.5}
    with pytest.raises(InputError, match=r"a\.csv, line 82: 'target' is empty"):
        score(write("a.csv", f"{text}c,1,\n"), "mae")


def refuses(message, *arguments, **options):
    with pytest.raises(InputError, match=message):
        score(*arguments, **options)


HEAD = "id,prediction,target\na,1,1\n"


@pytest.mark.parametrize("metric", ["mse", "accuracy"])
@pytest.mark.parametrize("cell", ["", "NaN", "inf", "n/a", "#DIV/0!"])
def test_a_missing_value_is_never_dropped_or_scored(write, metric, cell):
    refuses(r"a\.csv, line 3: 'prediction' .*delete the row\.", write("a.csv", f"{HEAD}b,{cell},1\nc,0,1\n"), metric)


@pytest.mark.parametrize(
    ("text", "metric", "message"),
    [
        (f"{HEAD},0,1\n", "mse", "line 3: 'id' is empty. Fill it in"),
        (f"{HEAD}a,0,1\n", "mse", "line 3: 'id' repeats 'a', which line 2 has too. Give each row"),
        (f"{HEAD}b,0,5,1\n", "mse", "line 3: it has 4 cells.*Give every row"),
        (f'{HEAD}b,"0,1\n', "mse", "line 3: a quote opens and never closes"),
        (f"{HEAD}Mean,1,1\n", "mse", "line 3: it looks like a summary"),
        (HEAD + HEAD, "accuracy", "line 3: the header comes again"),
        ("prediction;target\n1,234;2\n", "mse", "line 2: .*may mean 1234 or 1.234. Save"),
        ("probability,target\n0.5,1\n1.2,0\n", "nll", r"line 3: .*1.2, a probability outside \[0, 1\]. Correct it"),
        ("probability,target\n0.5,1\n1,0\n", "nll", "line 3: .*loss is infinite. Save logits"),
        ("p0,p1,target\n0.5,0.5,1\n0.5,0.2,0\n", "nll", "line 3: .*add up to 0.7, not 1"),
        ("logp0,logp1,target\n-0.69,-0.69,1\n-1,-1,0\n", "nll", "line 3: .*add up to 0.7358, not 1"),
        ("probability\n0.9\n0.2\n", "nll", "line 2: .*positive label. Add the targets"),
        ("logprob\n-1\n2\n", "nll", "line 3: .*a log-probability above 0"),
        ("p0,p1,target\n0.5,0.5,1\n0.5,0.5,2\n", "nll", "line 3: 'target' holds '2', which is not one of the 2"),
        ("p_yes,p_no,target\n0.9,0.1,1\n", "accuracy", "line 2: .*--classes"),
        ("prediction,target\n0.9,1\n0.2,0\n", "accuracy", "line 2: .*say which with --kind"),
        ("prediction,target\n0.9,1\n0.2,0\n", "nll", "could hold probabilities or logits.*--kind"),
        ("prediction,probability,target\n0,0.9,0\n", "nll", "line 2: .*probability of the answer beside it"),
        ("prediction,target\n[0 1 0],[1 0 0]\n", "accuracy", "line 2: .*a single 1.*--kind"),
        ("prediction,target\n[5 2],[5 2]\n[5 2],[5 -100]\n", "accuracy", "line 3: .*-100, which marks padding"),
        ("prediction,target\n[1 2],[1 2 3]\n", "accuracy", "line 2: .*holds 2 values, and its target 3"),
        ("loss,tokens\n2.5,10\n", "perplexity", "line 2: .*the sum or the mean"),
        ("logprob,token\n-1,the\n", "bits_per_character", "Add a column 'characters'"),
        ("prediction,target\ncat,dog\ndog,dog\n", "f1", "--positive"),
        ("prediction,target\n1,1\n2,1\n", "pearson", "undefined.*targets are all equal"),
        ("pred,output,target\n1,1,1\n", "mse", "any of pred, output could be meant.*--prediction"),
        ("prediction,target\n", "mse", "no rows"),
        ('{"pred":1,"y":1}\n\n{"pred":null,"y":1}\n', "mse", "line 3: 'pred' is empty"),
        ('{"pred":1,"y":1}\n{"pred":1,"y":1}\n{"pred":1,\n', "mse", "line 3: it is not valid JSON"),
        ('{"a":{"pred":1,"y":1},"a":{"pred":0,"y":1}}', "mse", "the key 'a' more than once"),
        ('{"pred":[1,2],"y":[1]}', "mse", "differ in length"),
        ('{"pred":[[[[1]]]],"y":1}\n' * 2, "mse", "line 1: .*nested 4 deep, and the limit is 3"),
        pytest.param('{"pred":' + "[" * 100_000, "mse", "nested too deeply", id="deep"),
        (pickle.dumps([1]), "mse", "a pickle"),
    ],
)
def test_bad_or_ambiguous_input_names_the_file_the_place_and_the_fix(write, text, metric, message):
    refuses(f"(?=.*a\\.txt).*{message}", write("a.txt", text), metric)


def test_without_a_header_the_first_row_is_data_whatever_it_holds(write):
    assert score(write("a.csv", "1,2\n1,1\n"), "mse", prediction="1", target="2")["metrics"] == {"mse": 0.5}
    refuses("line 1: '2' is empty", write("a.csv", "1,\n0,1\n1,1\n"), "mse", prediction="1", target="2")


def test_a_kind_that_two_columns_could_have_is_refused(write):
    file = write("a.csv", prediction=[1, 0], score=[2.5, -1.5], target=[1, 0])
    refuses("could mean 'prediction' or 'score'", file, "nll", kind="logits")


def test_files_must_hold_the_same_examples(write):
    file, fewer = write("a.csv", f"{HEAD}b,1,1\n"), write("b.csv", HEAD)
    refuses(r"a\.csv, line 3: 'id' is 'b', which b\.csv lacks", fewer, "mse", targets=file)
    refuses(r"a\.csv, line 3: 'id' is 'b', which b\.csv lacks", file, "mse", targets=fewer)
    refuses("has 1 rows and a.csv has 2", write("c.csv", "prediction\n1\n"), "mse", targets=file)
    rival = write("d.csv", "id,prediction,target\nb,1,0\na,1,1\n")
    refuses(r"d\.csv, line 2: .*another target", file, "mse", against=rival)


def test_limits_and_unsafe_arrays(write, monkeypatch):
    refuses("line 3 has more than 16,000,000 characters", write("a.csv", HEAD + "1" * 18_000_000), "mse")
    monkeypatch.setattr(json_table, "MAX_DOCUMENT", 20)
    refuses("more than 20 characters.*JSON Lines", write("a.json", json.dumps(ROWS)), "mse")
    refuses("not safe to load", write("a.npz", prediction=np.array([{}]), target=[1]), "mse")


def test_the_command_gives_one_message_and_status_2(write):
    result = cli("score", write("a.csv", HEAD), "--metric", "mse", "--positive", "1")
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.fullmatch(r"Error: --positive would have no effect.*\n", result.stderr)


STUDY = '# Étude\ntasks = ["jsb"]\nsteps = 1000\n[train]\nlr = 0.5\n'


@pytest.mark.parametrize(
    "content", [STUDY.encode("cp1252"), STUDY.encode("utf-16"), f"\ufeff{STUDY}", STUDY.replace("\n", "\r")]
)
def test_a_study_file_is_read_however_it_was_saved(write, content):
    assert read_study(Path(write("a.toml", content))) == {"tasks": ["jsb"], "steps": 1000, "set": {"train.lr": 0.5}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"```toml\n{STUDY}```\n", "not valid TOML.*line 1"),
        (STUDY.replace("steps =", "steps\xa0="), "not valid TOML.*line 3"),
        (STUDY.replace("1000", '"1000"'), "steps cannot be '1000': it should be a whole number"),
    ],
)
def test_a_pasted_study_file_names_its_fault(write, content, message):
    with pytest.raises(InputError, match=message):
        read_study(write("a.toml", content))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("id,prediction,target\n,(kg),(kg)\na,1,2\nb,-1,-4\n", "line 2 is passed over, as a row of units"),
        ("id,prediction,target\nname,kWh,m/s\na,1,2\nb,-1,-4\n", "line 2 is passed over, as a row of units"),
        ("id,prediction,target\na,1,2\nb,-1,-4\nTotal,0,-2\n", "line 4 is passed over, as a summary"),
        ("id,prediction,target\n1,1,2\n2,-1,-4\nMean,0,-1\n", "line 4 is passed over, as a summary"),
        ("about,outputs,labels\nkey,prediction,target\na,1,2\nb,-1,-4\n", "the table starts on line 2"),
        ("id,prediction,,target\na,1,,2\nb,(1.0),,(4)\n", ""),
    ],
)
def test_a_spreadsheet_s_habits_give_the_result_of_a_clean_file(text, said, write, capsys):
    assert score(write("a.csv", text), "mae")["metrics"] == {"mae": 2}
    assert said in capsys.readouterr().err
    assert score(write("b.csv", "prediction,target\n-,-\n+,-\n"), "accuracy")["count"] == 2
