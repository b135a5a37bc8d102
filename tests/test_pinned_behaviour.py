"""Seeded losses and sizes that no restructuring may change.

Where a change of behaviour is meant, take the figures again with: python tests/test_pinned_behaviour.py
"""

import json
import tempfile
from pathlib import Path

import pytest

import seqarena

PINNED = Path(__file__).parent / "samples" / "pinned-behaviour.json"
SHORT = {"model.width": 12, "train.validations": 1, "train.batch_size": 4, "task.length": 6, "task.eval_size": 8}
FIELDS = {
    "copy-memory": SHORT,
    "bit-reverse": SHORT | {"task.test_lengths": [6], "task.select_length": 8, "task.valid_size": 4},
}


def figures(case, out):
    task, model, form = case.split()
    run = seqarena.run(task, model, form=form, preset="quick", steps=3, set=FIELDS[task], out=out)
    return [run["parameters"], run["results"]["test"]["loss"]]


@pytest.mark.slow
@pytest.mark.parametrize(("case", "pinned"), json.loads(PINNED.read_text()).items())
def test_three_seeded_steps_give_the_pinned_size_and_loss(case, pinned, tmp_path):
    parameters, loss = figures(case, tmp_path)
    assert (parameters, loss) == (pinned[0], pytest.approx(pinned[1], rel=1e-3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        lines = [f'"{case}": {figures(case, folder)}' for case in json.loads(PINNED.read_text())]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
