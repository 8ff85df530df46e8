"""A single element of an `fk.Array` is a copy, as NumPy's scalars are."""

import random

import numpy as np
import pytest

import ferrokern as fk
from ferrokern._native import traffic
from support.compare import assert_kind
from support.kernels import SAXPY


def test_a_swap_stays_on_the_device(device):
    x = fk.asarray([[1, 2]], device=device)
    before = traffic(device)
    x[0, 0], x[0, 1] = x[0, 1], x[0][0]
    assert_kind(x[0, 0], [x], device)
    assert (x[0, 0].shape, traffic(device)) == ((), before)
    assert x.tolist() == [[2, 1]]


def test_a_shuffle_loses_no_value(device):
    expected, x = list(range(20)), fk.asarray(range(20), device=device)
    for each in expected, x:
        random.Random(0).shuffle(each)
    assert x.tolist() == expected


def test_elements_keep_their_values(device):
    x, lone = fk.asarray([1, 2], device=device), fk.full((), 3, device=device)
    kept = [*x, *reversed(x), x[np.int8(-1)], x[fk.argmin(x)], lone[()]]
    x[...] = lone[...] = 0
    assert [each.item() for each in kept] == [1, 2, 2, 1, 2, 1, 3]


def test_in_place_operators_are_numpys(device):
    def update(x):
        x[0] += 1
        x[1] /= 2
        x[2] *= x[0]
        first = total = x[0]
        total -= 0.5
        return x.tolist(), first.item(), total.item()

    assert update(fk.asarray([1, 5, 3], device=device)) == update(np.array([1, 5, 3]))


@pytest.mark.parametrize(
    "write",
    [
        lambda x: fk.add(x[1], 1, out=x[0]),
        lambda x: fk.sum(x, out=x[0]),
        lambda x: fk.matmul(x, x, out=x[0]),
        lambda x: np.add(x[1], 1, out=x[0]),
        lambda x: np.sum(x, dtype="f4", out=x[0]),
        lambda x: fk.negative(x[:1], out=x[0].reshape(1)),
        lambda x: x[0].__setitem__(..., 7),
        lambda x: fk.load(SAXPY).saxpy(1.0, x[1:], x[1:], x[0]),
    ],
)
def test_an_element_is_no_output(device, write):
    x = fk.asarray([1, 2], "float32", device=device)
    with pytest.raises(ValueError, match=r"copy.*`x\[0, \.\.\.\]`"):
        write(x)
    assert x.tolist() == [1, 2]


def test_an_ellipsis_gives_the_view(device):
    x = fk.asarray([1, 2], device=device)
    first, last = x[0, ...], x[..., -1]
    fk.sum(x, out=first)
    last += 10
    last[...][...] *= 2
    assert x.tolist() == [3, 24]


def test_a_copy_of_an_element_is_an_ordinary_array(device):
    total = fk.asarray([1, 2], device=device)[1].copy()
    assert fk.add(total, 1, out=total).item() == 3


def test_a_graph_copies_at_each_replay(device):
    x = fk.asarray([1, 2], device=device)
    with fk.Graph() as swap:
        x[0], x[1] = x[1], x[0]
    for expected in [2, 1], [1, 2]:
        swap.replay()
        assert x.tolist() == expected
