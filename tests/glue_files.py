"""Tiny GLUE files in the official layout, with made-up sentences."""

HEADERS = {
    "SST-2": "sentence\tlabel",
    "MRPC": "Quality\t#1 ID\t#2 ID\t#1 String\t#2 String",
    "STS-B": "index\tgenre\tfilename\tyear\told_index\tsource1\tsource2\tsentence1\tsentence2\tscore",
    "QQP": "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate",
    "MNLI": "index\tpromptID\tpairID\tgenre\tsentence1\tsentence2\tlabel1\tgold_label",
    "QNLI": "index\tquestion\tsentence\tlabel",
    "RTE": "index\tsentence1\tsentence2\tlabel",
    "WNLI": "index\tsentence1\tsentence2\tlabel",
    "CoLA": "source\tlabel\tmark\tsentence",
}
SPELLINGS = {
    "MNLI": ["entailment", "neutral", "contradiction"],
    "QNLI": ["entailment", "not_entailment"],
    "RTE": ["entailment", "not_entailment"],
    "STS-B": ["0.400", "4.8", "2.5"],
}
CUES = ["dull", "fine", "odd"]
LABELS = ("label", "Quality", "score", "is_duplicate", "gold_label")


def table(folder_name, count, labelled=True):
    """The label of row i is i modulo the number of labels, and its last text ends in that label's cue."""
    spellings, columns = SPELLINGS.get(folder_name, ["0", "1"]), HEADERS[folder_name].split("\t")
    columns = [name for name in columns if labelled or name not in LABELS]
    lines = [] if folder_name == "CoLA" and labelled else ["\t".join(columns)]
    for row in range(count):
        label = row % len(spellings)
        first, last = f"a film in {row} parts .", f"{'very ' * (row % 4)}it is {CUES[label]}"
        values = dict.fromkeys(("sentence1", "question1", "question", "#1 String"), first)
        values |= dict.fromkeys(("sentence", "sentence2", "question2", "#2 String"), last)
        values |= dict.fromkeys(LABELS, spellings[label]) | {"label1": "neutral", "mark": ""}
        lines.append("\t".join(values.get(name, str(row)) for name in columns))
    return "\n".join(lines) + "\n"


def write_glue(data_dir):
    for name in HEADERS:
        folder = data_dir / "glue" / name
        folder.mkdir(parents=True)
        (folder / "train.tsv").write_text(table(name, 60))
        for suffix, count in {"_matched": 9, "_mismatched": 7}.items() if name == "MNLI" else [("", 9)]:
            (folder / f"dev{suffix}.tsv").write_text(table(name, count))
            (folder / f"test{suffix}.tsv").write_text(table(name, count - 2, labelled=False))
    (data_dir / "glue" / "AX.tsv").write_text(table("RTE", 4, labelled=False))
    return data_dir
