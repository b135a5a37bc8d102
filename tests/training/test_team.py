"""One run over two processes, against the same run in one."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import record_of, weights_of
from torch.testing import assert_close
from training import team_cases

from seqarena.core.batch import Batch
from seqarena.training.sharding import shard

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def together(tiny_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    rendezvous = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    variables = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "SEQARENA_CACHE": str(folder / "cache"),
        "SEQARENA_OFFLINE": "1",
    }
    command = [*launcher, *rendezvous, team_cases.__file__, tiny_data, folder / "runs"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    return folder, done


def assert_alike(shared, alone):
    assert_close(weights_of(shared), weights_of(alone), rtol=0, atol=1e-5)
    for name, result in alone["results"].items():
        assert shared["results"][name]["count"] == result["count"]
        assert shared["results"][name]["baseline"] == pytest.approx(result["baseline"], rel=1e-12)
        assert shared["results"][name]["metrics"] == pytest.approx(result["metrics"], rel=1e-5, abs=1e-5)
        ours, theirs = (record_of(run).results[name].sampling for run in (shared, alone))
        for metric in theirs.packed if theirs else ():
            largest, _ = theirs.packed[metric]
            assert ours.deviations(metric) == pytest.approx(theirs.deviations(metric), abs=1e-2 * largest + 1e-4)
    losses = [[entry.train_loss for entry in record_of(run).history] for run in (shared, alone)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


@pytest.mark.parametrize("case", team_cases.CASES)
def test_two_processes_match_one(case, together, tiny_data, tmp_path):
    shared, alone = (team_cases.run(case, tiny_data, out) for out in (together[0] / "runs", tmp_path))
    assert record_of(shared).environment["processes"] == "2"  # so it was found finished, and not run here
    assert_alike(shared, alone)


def test_a_signal_to_one_stops_both_and_one_process_resumes(together, tiny_data, tmp_path, capsys):
    folder, done = together
    assert done.stdout.count("at step 7 of 20 and saved a checkpoint") == 2
    assert done.stderr.count("tcn on adding: ") == 1
    resumed = team_cases.run("carried", tiny_data, folder / "runs-stopped")
    assert "resuming at step 7" in capsys.readouterr().err
    assert_alike(resumed, team_cases.run("carried", tiny_data, tmp_path))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6).filter(any), st.integers(1, 8))
def test_shards_hold_every_target_once_and_none_is_empty(lengths, parts):
    scored = np.arange(3) < np.array(lengths)[:, None]
    inputs = np.arange(scored.size).reshape(scored.shape)
    shards = [shard(Batch(inputs, inputs[scored], scored), index, parts) for index in range(parts)]
    real = [each.batch for each in shards if each.real]
    assert np.concatenate([batch.targets for batch in real]).tolist() == inputs[scored].tolist()
    assert all(np.array_equal(batch.inputs[batch.scored], batch.targets) for batch in real)
    assert all(len(each.batch.targets) == each.batch.scored.sum() > 0 for each in shards)
