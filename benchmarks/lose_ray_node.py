"""Runs a study on a two-node Ray cluster on loopback, kills one node, and compares with the local executor's results.

    python benchmarks/lose_ray_node.py

It needs the `ray` extra. POSIX only.
"""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

from kill_study import outcome

import seqarena
from seqarena.study.executors.ray_executor import private_environment

FIELDS = {"task.length": 12, "task.eval_size": 64, "train.validations": 3, "train.checkpoint_steps": 50}
STUDY = {"preset": "quick", "params": 500, "seeds": 2, "trials": 0, "steps": 1000, "set": FIELDS, "workers": 2}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        calm, disturbed = Path(folder) / "local", Path(folder) / "ray"
        os.environ.update(private_environment(Path(folder) / "home"), OMP_NUM_THREADS="1")
        from ray.cluster_utils import Cluster  # Ray reads the environment when it is imported

        seqarena.compare("adding", "tcn,gru", out=calm, **STUDY)
        node = {"num_cpus": 1, "object_store_memory": 10**8}
        cluster, killed = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False}), []

        def kill_once_both_train(victim: object) -> None:
            while len(list(disturbed.rglob("checkpoint.safetensors"))) < 2:
                time.sleep(0.05)
            killed.append(victim)
            cluster.remove_node(victim, allow_graceful=False)

        try:
            threading.Thread(target=kill_once_both_train, args=[cluster.add_node(**node)], daemon=True).start()
            seqarena.compare("adding", "tcn,gru", out=disturbed, executor="ray", address=cluster.address, **STUDY)
        finally:
            cluster.shutdown()
        expected, found = outcome(calm), outcome(disturbed)
    same = sum(found.get(run) == each for run, each in expected.items())
    print(f"{len(killed)} of 2 nodes killed; {same} of {len(expected)} runs are identical")
    sys.exit(not killed or found != expected)


if __name__ == "__main__":
    main()
