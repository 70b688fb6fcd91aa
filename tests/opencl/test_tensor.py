"""Making Tensors, reading them back, and their shapes."""

import copy
import pickle

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DeviceError, DTypeError, OutOfRangeError
from tests.autograd.oracle import assert_same, normal

DTYPES = ["float32", "float16", "float64", "int8", "int32", "int64", "uint8", "bool"]


def sample(dtype, shape=(7, 11)):
    """Values that every dtype can take, with zeros and fractions."""
    return (np.random.default_rng(0).integers(0, 4, shape) * 33.25).astype(dtype)


def usually_full(dtypes):
    return [pytest.param(each, marks=() if each == "float32" else pytest.mark.full) for each in dtypes]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (7, 11)])
def test_round_trip(any_driver, dtype, shape):
    a = sample(dtype, shape)
    x = pz.to_device(a)
    assert (x.shape, x.dtype, x.size, x.ndim, x.nbytes) == (a.shape, a.dtype, a.size, a.ndim, a.nbytes)
    assert_same(x.get(), a)


@pytest.mark.parametrize("dtype", DTYPES)
def test_views_of_views_are_read_at_their_offsets(any_driver, dtype):
    a = sample(dtype)
    assert_same(pz.to_device(a)[1:][2:].reshape(-1)[3:-1], a[3:].reshape(-1)[3:-1])


def test_host_arrays_of_any_layout(any_driver):
    a = normal(4, 3)
    for host in a.T, a[::-1, ::2], np.asfortranarray(a), np.broadcast_to(a[0], (5, 3)):
        assert_same(pz.to_device(host), host)
    assert_same(pz.to_device(a.astype(">f4")), a)
    assert_same(pz.to_device(a.T.astype(np.float64), np.float32), a.T)


def test_lists_and_numbers_keep_numpys_dtypes(any_driver):
    for value in [[1, 2], [3, 4]], [0.5], 3, 0.5, True:
        assert_same(pz.to_device(value), np.asarray(value))


def test_a_tensor_is_passed_through(any_driver):
    x = pz.empty(3)
    assert pz.to_device(x) is x
    assert pz.to_device(x, np.float32, driver=any_driver) is x


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: pz.to_device(np.zeros(2, np.complex64)), DTypeError, "complex64"),
        (lambda: pz.to_device(np.zeros(2, np.complex64), np.float32), DTypeError, "complex64"),
        (lambda: pz.to_device(np.zeros(2, np.uint16)), DTypeError, "uint16.*astype"),
        (lambda: pz.to_device(["a"]), DTypeError, "cannot hold"),
        (lambda: pz.to_device(["a"], np.float32), DTypeError, "cannot hold"),
        (lambda: pz.to_device(None, np.float32), DTypeError, "cannot hold"),
        (lambda: pz.to_device([[1], [2, 3]]), ArgumentError, "list"),
        (lambda: pz.empty((2, -1)), ArgumentError, "negative"),
        (lambda: pz.empty(2.5), DTypeError, "2.5"),
        (lambda: pz.zeros(2, driver="cpu"), DTypeError, "Driver, got 'cpu'"),
        (lambda: pz.empty(2, "real"), DTypeError, "'real'"),
        (lambda: pz.full(2, 256, np.uint8), ArgumentError, "256"),
        (lambda: pz.full(2, np.nan, np.int32), ArgumentError, "nan"),
        (lambda: pz.full(2, "a"), DTypeError, "str"),
    ],
)
def test_bad_contents_and_shapes(any_driver, make, error, text):
    with pytest.raises(error, match=text):
        make()


def test_a_device_without_float64_says_how_to_convert(any_driver, monkeypatch):
    monkeypatch.setattr(any_driver.runtime, "target", any_driver.runtime.target._replace(has_float64=False))
    with pytest.raises(DeviceError, match=r"astype\(np.float32\)"):
        pz.to_device(np.zeros(2))


def test_default_dtypes(any_driver):
    assert_same(pz.zeros((2, 3)), np.zeros((2, 3), np.float32))
    assert_same(pz.ones(()), np.float32(1))
    assert pz.zeros(2, None).dtype == pz.empty(2, None).dtype
    assert_same(pz.full(2, 0.5), np.full(2, 0.5, np.float32))
    assert_same(pz.full(2, 2**62 + 1), np.full(2, 2**62 + 1))


@pytest.mark.parametrize("dtype", usually_full(DTYPES))
def test_fill_changes_only_its_view(driver, dtype):
    a = sample(dtype)
    x = pz.to_device(a)
    x[1:][1:4].fill(5)
    a[2:5] = 5
    assert_same(x, a)


@pytest.mark.full
@pytest.mark.parametrize("source", DTYPES)
def test_astype_between_all_dtypes(any_driver, source):
    a = sample(source)
    for dtype in DTYPES:
        assert_same(pz.to_device(a)[1:].astype(dtype), a[1:].astype(dtype))


@pytest.mark.parametrize("dtype", ["float16", "int32", "bool"])
def test_astype_rounds_as_numpy_does(any_driver, dtype):
    a = np.float32([-2.7, -0.5, 0, 0.1, 1e-6, 256, 2049, 2051])
    assert_same(pz.to_device(a).astype(dtype), a.astype(dtype))


def test_reshape_shares_memory_and_copies_do_not(any_driver):
    a = normal(4, 3)
    x = pz.to_device(a)
    copies = [x.copy(), x.astype(np.float32), x.transpose(0, 1), copy.deepcopy(x)]
    x.reshape(2, -1)[1].fill(0)
    assert_same(x, np.concatenate([a[:2], np.zeros_like(a[2:])]))
    for each in copies:
        assert_same(each, a)


@pytest.mark.parametrize(
    ("old", "new"), [((4, 3), (-1,)), ((4, 3), (2, -1, 2)), ((), (1, 1)), ((1,), ()), ((0, 3), (3, -1))]
)
def test_reshape(any_driver, old, new):
    x = pz.to_device(normal(*old))
    for reshaped in x.reshape(new), x.reshape(*new), x.reshape(list(new)):
        assert_same(reshaped, normal(*old).reshape(new))


@pytest.mark.parametrize("new", [(5,), (-1, 5), (-1, -1), (-2, -6), (0, -1)])
def test_a_bad_reshape_names_both_shapes(any_driver, new):
    with pytest.raises(ArgumentError, match=r"cannot reshape \(4, 3\).*to \("):
        pz.empty((4, 3)).reshape(new)


def test_transpose(driver):
    a = normal(3, 4, 5)
    x = pz.to_device(a)[1:]
    assert_same(x.T, a[1:].T)
    assert_same(x.transpose(1, -1, 0), a[1:].transpose(1, 2, 0))
    assert_same(x.transpose((1, 0, 2)), a[1:].transpose(1, 0, 2))
    assert_same(x[:0].T, a[:0].T)
    assert_same(x[0, 0, 0].T, a[1, 0, 0])
    for axes, error in ((0, 1), ArgumentError), ((0, 1, 1), ArgumentError), ((0, 1, 3), OutOfRangeError):
        with pytest.raises(error):
            x.transpose(axes)


def test_python_protocols(any_driver):
    x = pz.to_device(np.float32([[2.5], [0]]))
    assert (len(x), float(x[0]), int(x[0]), bool(x[1]), f"{x[0]:.2f}") == (2, 2.5, 2, False, "2.50")
    assert [row.item() for row in x] == [2.5, 0]
    assert repr(x[0]) == "Tensor([2.5], shape=(1,), dtype=float32)"
    assert_same(np.asarray(x, np.float64), np.float64([[2.5], [0]]))
    with pytest.raises(ArgumentError, match=r"\(2, 1\)"):
        bool(x)
    with pytest.raises(DTypeError, match="0-d"):
        iter(x[0, 0])
    with pytest.raises(ArgumentError, match="copy"):
        np.asarray(x, copy=False)
    with pytest.raises(DTypeError, match="pickled"):
        pickle.dumps(x)
