"""Times `seqarena report` on generated records, in every format. The scores are made up."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np

from seqarena.core.units import MOST_UNITS, independent
from seqarena.runs.folder import RunFolder
from seqarena.runs.record import RunRecord
from seqarena.runs.result import Result, Sampling, Validation
from seqarena.runs.spec import Spec

VALIDATIONS = 20


def result(loss: float, sampling: Sampling | None = None) -> Result:
    metrics, trivial = {"nll": loss, "perplexity": np.exp(loss)}, {"nll": 5.0, "perplexity": np.exp(5.0)}
    return Result(
        count=1000, metrics=metrics, intervals={}, loss=loss, baseline=trivial, at_chance=False, partial=False,
        sampling=sampling,
    )  # fmt: skip


def record(task: int, model: int, seed: int) -> RunRecord:
    random = np.random.default_rng([task, model, seed])
    noise, by_unit = random.normal(0, 0.03, VALIDATIONS), random.normal(0, 0.3, MOST_UNITS)
    sampling = Sampling.of(independent(1000), {"nll": by_unit, "perplexity": 5 * by_unit})
    losses = 1 + model % 10 / 10 + 3 / np.arange(1, VALIDATIONS + 1) + noise
    spec = Spec(
        task={"name": f"task-{task}", "version": "1", "settings": {"length": 100}},
        model={"name": f"model-{model}", "version": "1", "settings": {f"field_{n}": n for n in range(10)}},
        train={"steps": 100 * VALIDATIONS} | {f"field_{n}": n for n in range(25)},
        seed=seed,
        data={split: {"origin": "generated", "fingerprint": split} for split in ("train", "valid", "test")},
        split="test",
        limit=None,
    )
    scoring = {"metric": "nll", "higher_is_better": False, "baseline": "a guess", "max_length": 100, "selection": ""}
    return RunRecord(
        id=spec.id, status="done", label=spec.model.name, preset="cpu", spec=spec, model_reference=None,
        parameters=10_000, receptive_field=None, warnings=[], environment={}, selected_step=100 * VALIDATIONS,
        scoring=scoring | {"protocol": {}, "context": {}, "training_range": {}},
        history=[Validation(step=100 * n, train_loss=loss, result=result(loss)) for n, loss in enumerate(losses, 1)],
        results={"valid": result(losses[-2]), "test": result(losses[-1], sampling)},
    )  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("tasks", 20), ("models", 10), ("seeds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        for each in product(range(asked.tasks), range(asked.models), range(asked.seeds)):
            made = record(*each)
            folder = RunFolder.of(Path(out), made)
            folder.path.mkdir(parents=True)
            folder.write(made)
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "seqarena", "report", out], check=True, stdout=subprocess.DEVNULL)
        elapsed, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"{asked.tasks * asked.models * asked.seeds:,} runs: {elapsed:.1f} s, of which "
            f"{used.ru_utime + used.ru_stime:.1f} s on the CPU; a page of "
            f"{(Path(out) / 'report.html').stat().st_size / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main()
