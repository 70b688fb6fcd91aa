"""Under a real mpiexec."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim, ranks
from puzzlelib import modules as nn
from puzzlelib.compiler.replay import Replay
from puzzlelib.opencl.runtime import Runtime
from puzzlelib.storage.weights import read_state
from puzzlelib.training import reduction
from tests.autograd.oracle import assert_close, assert_same
from tests.training.runs import DATA, outcome, start, stateful

MPIEXEC = Path(sys.executable).with_name("mpiexec")

pytestmark = pytest.mark.usefixtures("any_driver")


def on_ranks(folder, call, count=2):
    with start(
        f"from tests.training.test_ranks import *\n{call}", folder, [MPIEXEC, "-n", str(count)]
    ) as job:
        try:
            out, error = job.communicate(timeout=180)
        except subprocess.TimeoutExpired:
            job.terminate()
            raise
    return job.returncode, out, error


def passes_on_ranks(folder, call, count=2):
    status, out, error = on_ranks(folder, call, count)
    assert status == 0, error
    return out


def plain_trainer(**options):
    pz.manual_seed(ranks.join().rank)
    net = nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 3))
    cost = costs.CrossEntropyLoss(ignore_index=2)
    return pz.Trainer(net, cost, optim.SGD(net.parameters(), 0.1, 0.9), **options)


def train(path):
    """23 samples end in a batch of 2, and no batch divides evenly."""
    trainer = plain_trainer()
    trainer.fit(DATA, DATA, epochs=2, batch_size=7)
    trainer.fit(DATA, DATA, batch_size=3, accumulate=3)
    losses = [float(trainer.step(DATA[0][:size], DATA[1][:size])) for size in (5, 1)]
    pz.save(path, trainer.net)
    print(*losses, *trainer.evaluate(DATA), trainer.history[0].train_loss, trainer.history[0].train_accuracy)
    assert_all_have_the_same_weights(trainer)


def assert_all_have_the_same_weights(trainer):
    weights = ranks.join().exchange("a check", outcome(trainer)[0])
    assert all(each == weights[0] for each in weights)


@pytest.mark.parametrize(("count", "schedule"), [(2, "cpu"), pytest.param(3, "gpu", marks=pytest.mark.full)])
def test_ranks_train_as_one_process_does(tmp_path, capsys, count, schedule):
    train(tmp_path / "alone")
    alone = capsys.readouterr().out.splitlines()
    together = passes_on_ranks(
        tmp_path,
        f"reduction._BUCKET_BYTES, os.environ['PUZZLELIB_SCHEDULE'] = 64, {schedule!r}\ntrain('together')",
        count,
    ).splitlines()
    assert len(together) == len(alone) == 4
    assert_close(np.array(together[-1].split(), float), np.array(alone[-1].split(), float))
    for key, array in read_state(tmp_path / "alone").items():
        assert_close(read_state(tmp_path / "together")[key], array, name=key)


def replay_alike():
    """With buckets that leave during the backward pass, and a last batch that one rank has nothing of."""
    reduction._BUCKET_BYTES, found, replays, run = 64, [], [], Replay.run
    Replay.run = lambda *arguments: (run(*arguments), replays.append(1))[0]
    for reduction._overlaps in (lambda tensor: False), (lambda tensor: True):
        for replay in False, None:
            trainer, fit = stateful(replay=replay)
            fit(accumulate=2)
            trainer.fit(DATA, batch_size=7, progress=False)
            found.append(outcome(trainer))
        assert found[-1] == found[-2]
    assert len(replays) > 20


@pytest.mark.full
def test_ranks_replay_with_the_same_bits(tmp_path):
    passes_on_ranks(tmp_path, "replay_alike()")


def learn_alike_in_bfloat16():
    reduction._BUCKET_BYTES, reduction._overlaps, losses = 64, lambda tensor: True, []
    for precision in "fp32", "bf16":
        trainer = plain_trainer(precision=precision, max_grad_norm=1)
        losses.append([float(trainer.step(*DATA)) for _ in range(5)])
        assert_all_have_the_same_weights(trainer)
    assert losses[0] != losses[1]
    assert_close(losses[1], losses[0], 5e-3)


@pytest.mark.full
def test_ranks_in_bfloat16(tmp_path):
    passes_on_ranks(tmp_path, "learn_alike_in_bfloat16()")


def overflow_on_one_rank():
    trainer, x = plain_trainer(precision="fp16"), DATA[0].copy()
    before, x[-2] = outcome(trainer)[0], np.inf
    trainer.step(x, DATA[1])
    assert (outcome(trainer)[0], trainer.skipped_steps, trainer.loss_scale) == (before, 1, 32768)
    trainer.step(*DATA)
    assert outcome(trainer)[0] != before
    assert_all_have_the_same_weights(trainer)


def buckets_leave_during_the_backward_pass():
    reduction._BUCKET_BYTES, os.environ["PUZZLELIB_SCHEDULE"] = 64, "gpu"
    for compile in True, False:
        trainer, events = plain_trainer(compile=compile), []
        with pytest.MonkeyPatch.context() as patch:
            for name, event in ("start_mapping", "send"), ("enqueue", "kernel"):
                original = getattr(Runtime, name)

                def noted(driver, *args, original=original, event=event, events=events):
                    events.append(event if event == "send" else args[1].label)
                    return original(driver, *args)

                patch.setattr(Runtime, name, noted)
            trainer.step(*DATA)
        assert any(each.startswith("matmul") for each in events[events.index("send") :]), events


def shuffle_alike_and_save_in_turn():
    trainer, rank, seen = plain_trainer(), ranks.join().rank, []

    class Noting:
        def __len__(self):
            return 23

        def __getitem__(self, indices):
            seen.extend(indices.tolist())
            return DATA[0][indices], DATA[1][indices]

    if rank == 0:
        pz.save("net", trainer.net)
    pz.manual_seed(rank)
    trainer.fit(Noting(), batch_size=7, progress=False)
    assert sorted(np.concatenate(ranks.join().exchange("a check", seen))) == list(range(23))
    time.sleep(0 if rank else 0.5)
    pz.save("net", trainer.net)
    assert_same(read_state(Path("net"))["0.weight"], trainer.net[0].weight.get())
    with pytest.warns(UserWarning, match="different samples"):
        trainer.fit((DATA[0] + rank, DATA[1]), epochs=0)


def resume_with_the_same_bits():
    whole, fit = stateful()
    fit()
    steps = iter(range(99))
    with pytest.raises(SystemExit):
        is_last = ranks.join().rank == 1
        stateful()[1](
            lambda: next(steps) == 6 and is_last and signal.raise_signal(signal.SIGTERM), checkpoint="a"
        )
    resumed, fit = stateful(seed=3)
    fit(resume="a")
    assert outcome(resumed) == outcome(whole)


@pytest.mark.full
@pytest.mark.parametrize(
    "function",
    [
        overflow_on_one_rank,
        buckets_leave_during_the_backward_pass,
        shuffle_alike_and_save_in_turn,
        resume_with_the_same_bits,
    ],
)
def test_on_two_ranks(tmp_path, function):
    assert passes_on_ranks(tmp_path, f"{function.__name__}()\nprint('done')") == "done\n"


@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("t = plain_trainer()\nt.fit(DATA, epochs=9, on_step=lambda: 1 / (1 - RANK))", "ZeroDivisionError"),
        ("t = plain_trainer()\nt.step(DATA[0], DATA[1] + 50 * RANK)", "out of range for 3 classes"),
        ("t = plain_trainer()\nRANK and sys.exit()\nt.fit(DATA)", "rank 1 has ended"),
        ("t = plain_trainer()\nRANK or t.evaluate(DATA)\nt.step(*DATA)", "is at"),
        ("t = plain_trainer()\nt.fit(DATA, epochs=9, on_step=lambda: RANK and os.abort())", "signal 6"),
        ("1 / (1 - RANK)\nplain_trainer().fit(DATA)", "ZeroDivisionError"),
        ("ranks._JOIN_PATIENCE = 2\nRANK and sys.exit()\nplain_trainer()", "has not come within 2 s"),
    ],
    ids=["in a callback", "in a step", "leaves", "out of step", "crashes", "before it joins", "never joins"],
)
def test_a_rank_that_fails_ends_the_job(tmp_path, script, text):
    status, out, error = on_ranks(tmp_path, f"RANK = int(os.environ['PMI_RANK'])\n{script}")
    assert status != 0 and text in out + error


@pytest.mark.full
def test_the_command_prints_and_writes_once(tmp_path):
    np.savez(tmp_path / "a.npz", x=DATA[0], y=DATA[1])
    call = "from puzzlelib.cli import main\nsys.exit(main('train --data a.npz --epochs 2 {}'.split()))"
    out = passes_on_ranks(tmp_path, call.format(""))
    assert out.count("epoch 2") == out.count("Ranks: 2") == len(list(tmp_path.glob("runs/*"))) == 1
    status, _, error = on_ranks(tmp_path, call.format("--out runs/mlp-1"))
    assert status == 1 and error.count("already holds a run") == 1 and "Traceback" not in error
