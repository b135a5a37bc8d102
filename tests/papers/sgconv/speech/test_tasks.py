import long_range_files as files
import numpy as np
import pytest
import scipy.fft
import torch
from official_files import write
from support import make_task

import seqarena
from seqarena.datasets.audio.mfcc import mfcc

SMALL = {"model.width": 6, "train.validations": 1}


def train(task, data_dir, model="tcn", steps=1, **fields):
    return seqarena.run(task, model, preset="quick", steps=steps, set=SMALL | fields, data_dir=data_dir)


def test_short_clips_are_padded_and_training_alone_sets_the_scale(tmp_path):
    written = files.write_speech(tmp_path)
    padded = {split: [np.pad(clip, (0, 16_000 - len(clip))) for clip, _ in written[split]] for split in written}
    task, training = make_task("speech-commands", tmp_path), np.array(padded["train"], float)
    for split in ("train", "test"):
        expected = (np.array(padded[split]) - training.mean()) / training.std()
        (batch,) = task.eval_batches(split, 100, None)
        matches = np.abs(batch.inputs[:, None, :, 0] - expected).max(axis=2) < 1e-4
        assert (matches.sum(axis=0) == 1).all()
        assert [task.classes[label] for label in batch.targets] == [written[split][i][1] for i in matches.argmax(1)]


def test_the_half_rate_set_is_every_second_sample(tiny_data):
    task = make_task("speech-commands-10", tiny_data)
    assert task.eval_sets("test", None) == ("test", "test/rate=8000")
    (full,), (half,) = (task.eval_batches(name, 9, None) for name in task.eval_sets("test", None))
    assert (full.spacing, half.spacing, sorted(half.targets)) == (1, 2, [0, 1])
    assert np.array_equal(half.inputs, full.inputs[:, ::2])
    assert make_task("speech-commands-10", features="mfcc").eval_sets("test", None) == ("test",)


def test_the_random_partition_drops_short_clips_and_warns(tmp_path):
    files.write_speech(tmp_path, speakers=21)
    task = make_task("speech-commands-10", tmp_path, partition="s4-random")
    batches = [next(task.eval_batches(split, 100, None)) for split in ("train", "valid", "test")]
    assert [np.bincount(batch.targets).tolist() for batch in batches] == [[14, 14], [3, 3], [3, 3]]
    assert len({row.tobytes() for batch in batches for row in batch.inputs}) == 40
    assert "speakers heard in training" in task.warnings("test")[0]


@pytest.mark.filterwarnings("ignore:At least one mel filter")
def test_mfcc_agrees_with_other_libraries_parts():
    audio = pytest.importorskip("transformers.audio_utils")
    waves = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 16_000)) * np.linspace(0, 1, 16_000)
    window = torch.hann_window(200, dtype=torch.float64)
    power = torch.stft(torch.tensor(waves), 200, 100, window=window, return_complex=True).abs().square().mT.numpy()
    bands = power @ audio.mel_filter_bank(101, 64, 0, 8000, 16_000, mel_scale="htk")
    assert mfcc(waves).shape == (2, 161, 20)
    assert mfcc(waves) == pytest.approx(scipy.fft.dct(np.log(bands + 1e-6), norm="ortho")[..., :20], abs=1e-4)


def test_a_speech_run_keeps_its_scale_and_its_partition(here):
    written = files.write_speech(here / "data")
    run = train("speech-commands-10", here / "data", steps=30, **{"train.lr": 0.02})
    for speaker in range(2, 8):
        write(here / f"data/speech_commands/yes/{speaker:08x}_nohash_0.wav", files.wav_bytes(np.full(16_000, 30_000)))
    assert seqarena.eval(run["path"], data_dir=here / "data")["results"]["test"] == run["results"]["test"]
    for clip, word in written["test"][:2]:
        assert seqarena.predict(run["path"], str(write(here / "own.wav", files.wav_bytes(clip))))["answer"] == word
    for fields, message in (
        ({"task.partition": "s4-random"}, "a new training run"),
        ({"task.features": "raw"}, "tied"),
    ):
        with pytest.raises(seqarena.InputError, match=message):
            seqarena.eval(run["path"], data_dir=here / "data", set=fields)
