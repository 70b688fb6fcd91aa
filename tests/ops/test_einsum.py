"""einsum against NumPy's, and the work that it plans."""

import functools

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.checks.dry_run import gpu_target
from puzzlelib.errors import ArgumentError, DTypeError
from puzzlelib.opencl.dry_run import PlanningDriver
from puzzlelib.ops.einsum import contraction
from puzzlelib.ops.einsum.equation import parse
from puzzlelib.ops.einsum.planning import plan_for
from tests.autograd.oracle import assert_close, assert_same, check_gradients, normal

USUAL = [
    ("bqhd,bkhd->bhqk", (2, 3, 2, 4), (2, 5, 2, 4)),
    ("...ij, ...jk", (2, 1, 3, 4), (2, 4, 5)),
    ("iij,jk,k->i", (3, 3, 4), (4, 5), (5,)),
    ("bi,bi->b", (3, 5), (3, 5)),
]
RARE = [
    ("ii", (4, 4)),
    ("ba", (3, 4)),
    ("i,j", (3,), (4,)),
    (",i->i", (), (4,)),
    ("ij,jk->ik", (3, 1), (4, 5)),
    ("bcx,oc->box", (2, 3, 33), (4, 3)),
    ("bi,oij,bj->bo", (2, 3), (4, 3, 5), (2, 5)),
]


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=pytest.mark.full if case in USUAL else pytest.mark.sweep)
        for case in USUAL + RARE
    ],
    ids=lambda case: case[0],
)
def test_values_and_gradients(any_driver, case):
    equation, *shapes = case
    arrays = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    ours, theirs = (functools.partial(lib.einsum, equation) for lib in (pz, np))
    check_gradients(ours, *arrays, reference=theirs)


class Host(np.ndarray):
    """Stands in for a Tensor, so that many plans run without a program for each."""

    _storage = property(id)

    def sum(self, axis):
        return host(np.asarray(self).sum(axis))

    def __mul__(self, other):
        return host(np.asarray(self) * np.asarray(other))


def host(array):
    return np.asarray(array).view(Host)


def test_drawn_equations_are_planned_right(monkeypatch):
    monkeypatch.setattr(contraction, "as_tensor", lambda name, x: x)
    monkeypatch.setattr(
        contraction,
        "diagonal",
        lambda x, labels: host(np.einsum(f"{labels}->{''.join(dict.fromkeys(labels))}", x)),
    )
    random = np.random.default_rng(0)
    for _ in range(400):
        sizes = dict(
            zip("abcdE", random.choice([0, 1, 2, 3, 4, 33], 5, p=[0.02, *[0.22] * 4, 0.1]), strict=True)
        )
        terms = [
            "".join(random.choice(list(sizes), random.integers(4))) for _ in range(random.integers(1, 5))
        ]
        own = [{label: size if random.random() < 0.9 else 1 for label, size in sizes.items()} for _ in terms]
        arrays = [random.normal(size=[each[x] for x in term]) for term, each in zip(terms, own, strict=True)]
        output = [label for label in random.permutation(sorted(set("".join(terms)))) if random.random() < 0.6]
        equation = ",".join(terms) + ("->" + "".join(output)) * (random.random() < 0.8)
        assert_close(pz.einsum(equation, *map(host, arrays)), np.einsum(equation, *arrays), 1e-10, equation)


@pytest.mark.parametrize(
    ("equation", "shapes", "labels"),
    [
        ("bqhd,bkhd->bhqk", [(2, 64, 4, 32)] * 2, ["matmul"]),
        ("bhqk,bkhd->bqhd", [(2, 4, 64, 64), (2, 64, 4, 32)], ["matmul"]),
        ("bchw,oc->bohw", [(2, 16, 8, 8), (32, 16)], ["matmul"]),
        ("bhgqd,bhkd->bhgqk", [(2, 2, 3, 16, 32), (2, 2, 64, 32)], ["matmul"]),
        ("...i,oi->...o", [(4, 16, 32), (64, 32)], ["matmul"]),
        ("ij,jk,kl", [(64, 32), (32, 64), (64, 16)], ["matmul"] * 2),
        ("i,j->ij", [(64,), (32,)], ["multiply"]),
        ("ii->i", [(64, 64)], []),
    ],
)
def test_nothing_is_copied(equation, shapes, labels):
    driver = PlanningDriver(gpu_target("rdna"))
    pz.einsum(equation, *(pz.empty(shape, driver=driver) for shape in shapes))
    assert [launch.kernel.label for launch in driver.launches] == labels


def test_the_order_keeps_results_small():
    shapes = (1000, 2), (2, 1000), (1000, 1001)
    first, _ = plan_for(parse("ij,jk,kl", (2, 2, 2)), shapes).products
    assert first.k == "k"


@pytest.mark.full
def test_the_result_is_no_view(any_driver):
    x = pz.to_device(normal(3, 1))
    results = pz.einsum("ij", x), pz.einsum("ij->i", [x])
    x.fill(0)
    assert_same(results[0], normal(3, 1))
    assert_same(results[1], normal(3, 1)[:, 0])


@pytest.mark.sweep
def test_types(any_driver):
    counts, floats = np.int32([[1, 2], [3, 4]]), normal(2, 2)
    a, b = pz.to_device(counts), pz.to_device(floats)
    assert_same(pz.einsum("ij,jk", a, a), np.int64(counts @ counts))
    assert_close(pz.einsum("ij,jk,kl", a, a, b), counts @ counts @ floats)
    with pz.autocast(pz.bfloat16):
        assert pz.einsum("ij,jk", b, b).dtype == pz.einsum("ij,ij->i", b, b).dtype == pz.bfloat16
    assert_same(pz.einsum("ij,jk", pz.empty((2, 0)), pz.empty((0, 3))), np.zeros((2, 3), np.float32))


@pytest.mark.parametrize(
    ("equation", "text"),
    [
        ("ij", "is for 1 operands, got 2"),
        ("ij,j", "operand 1 has 2 axes"),
        ("ijk...,ij", "operand 0 has 2 axes"),
        ("ij,ji", "'j' has the sizes 3 and 2"),
        ("ii,ab", "'i' has the sizes 2 and 3"),
        ("...i,j...", "an axis of '...' has the sizes 2 and 3"),
        ("ij,ij->ii", "'i' twice"),
        ("ij,ij->k", "'k' and no operand does"),
        ("i1,ij", "letters"),
        ("...i...,ij", "at most one"),
        ("ij,ij->i->j", "letters"),
    ],
)
def test_a_mistake_is_named(any_driver, equation, text):
    with pytest.raises(ArgumentError, match=text):
        pz.einsum(equation, pz.empty((2, 3)), pz.empty((2, 3)))


def test_the_equation_comes_first(any_driver):
    with pytest.raises(DTypeError, match="an equation first"):
        pz.einsum(pz.empty(2), [0])


def test_products_of_small_integers_do_not_wrap_before_their_sum(any_driver):
    a = pz.to_device(np.uint8([100, 200]))
    assert_same(pz.einsum("i,i", a, a), np.int64(50_000))
    assert_same(pz.einsum("i,i,i", a, a, a), np.int64(9_000_000))
