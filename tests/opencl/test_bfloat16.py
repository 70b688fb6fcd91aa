"""bfloat16 and int16 on their way through the host, files and the Trainer."""

import itertools

import numpy as np
import pytest
from safetensors import safe_open

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.opencl.dtypes import C_NAMES, torch_result_dtype

VALUES = np.array([1.5, -3e38, 1e-30, 0], pz.bfloat16)


def test_it_reaches_the_device_and_comes_back(any_driver):
    x = pz.to_device(VALUES)
    assert x.dtype == pz.bfloat16 and x.get().tobytes() == VALUES.tobytes()
    assert (float(x[0]), x[0].item(), f"{x[0]:.1f}") == (1.5, 1.5, "1.5") and "bfloat16" in repr(x)
    assert pz.to_device([1.5, 257], pz.bfloat16).get().tolist() == [1.5, 256]
    assert pz.full(2, pz.bfloat16(1.5)).get().tobytes() == VALUES[[0, 0]].tobytes()
    assert pz.from_pyopencl(x.to_pyopencl()).get().tobytes() == VALUES.tobytes()


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [("bfloat16", "float16", "float32"), ("bfloat16", "int64", "bfloat16"), ("int16", "uint8", "int16")],
)
def test_promotion(any_driver, a, b, expected):
    result = pz.to_device([3], a) * pz.to_device([100], b) + 1
    assert result.dtype == expected and result.item() == np.array(301).astype(expected)


@pytest.mark.full
def test_pytorchs_promotion():
    import torch

    def theirs(dtype, shape):
        return torch.zeros(shape, dtype=getattr(torch, dtype.name))

    for a, b in itertools.product(C_NAMES, C_NAMES):
        cases = [(((a, b),), theirs(b, 2)), (((a,), (b,)), theirs(b, ()))]
        cases += [(((a,), (), (number,)), number) for number in (True, 2, 2.5)]
        for ours, other in cases:
            assert f"torch.{torch_result_dtype(*ours)}" == str(torch.result_type(theirs(a, 2), other))


def test_its_scalars_are_numbers_and_advice_names_it(any_driver):
    assert pz.arange(pz.bfloat16(3)).get().tolist() == [0, 1, 2]
    with pytest.raises(pz.PuzzleError, match=r"astype\(pz.bfloat16\)"):
        nn.Linear(2, 2).bfloat16()(pz.ones((1, 2)))


def test_a_range_of_int16(driver):
    assert np.array_equal(pz.arange(700, -32768, -301, np.int16).get(), np.arange(700, -32768, -301))


def make_net():
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Linear(8, 2))


def test_weights_are_stored_as_they_are(any_driver, tmp_path):
    net, path = make_net().bfloat16(), tmp_path / "net.safetensors"
    pz.save(path, net)
    with safe_open(path, "np") as file:
        assert [file.get_slice(f"{layer}.weight").get_dtype() for layer in "01"] == ["BF16", "F32"]
    for other in make_net().bfloat16(), make_net():
        pz.load(path, other)
        for key, array in other.state_dict().items():
            assert np.array_equal(array.astype(np.float32), net.state_dict()[key].astype(np.float32))


def test_a_trainer_follows_the_nets_type_and_resumes(any_driver, tmp_path):
    x = np.random.default_rng(0).standard_normal((32, 4))
    labels = (x[:, 0] > 0).astype(np.int16)

    def make_trainer():
        net = make_net().bfloat16()
        return pz.Trainer(net, costs.CrossEntropyLoss(), optim.SGD(net.parameters(), lr=0.2, momentum=0.5))

    first, second = make_trainer(), make_trainer()
    first.fit((x, labels), epochs=20, progress=False, checkpoint=tmp_path / "last")
    second.fit((x, labels), epochs=20, progress=False, checkpoint=tmp_path / "last", resume=True)
    assert float(second.step(x, labels)) == float(first.step(x, labels))
    assert (second.predict(x).argmax(1) == labels).mean() > 0.9
