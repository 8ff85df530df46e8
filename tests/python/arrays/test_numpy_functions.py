"""NumPy's own functions on an `fk.Array`: on its device if we have them, or else on a copy."""

import itertools
import sys
import warnings
from collections import deque

import numpy as np
import pytest

import ferrokern as fk
from ferrokern import _native
from support.compare import assert_same, full_name
from support.standard import assert_equal

# Whole numbers make every order of summing exact.
VALUES = np.random.default_rng(0).integers(-9, 9, (2, 3, 4))

ON_THE_DEVICE = {
    "sum": lambda x: np.sum(x),
    "sum of axes": lambda x: np.sum(x, (0, -1), None, None, True),
    "sum as int8": lambda x: np.sum(x * 14, axis=0, dtype=np.int8),
    "sum as float64": lambda x: np.sum(x, dtype="f8"),
    "sum as bool": lambda x: np.sum(x, axis=2, dtype=bool),
    "sum as a method": lambda x: x.sum(axis=1, dtype="f4", keepdims=True),
    "sum from a wrapper": lambda x: np.sum(x, keepdims=np._NoValue, where=np._NoValue),
    "mean": lambda x: np.mean(x, axis=2),
    "mean as float32": lambda x: np.mean(x, axis=0, dtype="f4"),
    "min": lambda x: np.min(x, axis=1, keepdims=True),
    "amax": lambda x: np.amax(x),
    "argmin": lambda x: np.argmin(x, 1),
    "argmax": lambda x: np.argmax(x, keepdims=True),
    "add.reduce": lambda x: np.add.reduce(x),
    "maximum.reduce": lambda x: np.maximum.reduce(x, axis=None),
    "add as float64": lambda x: np.add(x, 3, dtype="f8"),
    "multiply as float32": lambda x: np.multiply(VALUES, x, dtype="f4"),
    "dot of matrices": lambda x: np.dot(x[0], x[1].T),
    "dot with a vector": lambda x: np.dot(x, VALUES[0, 0]),
    "dot of stacks": lambda x: np.dot(x, np.swapaxes(x, 1, 2)),
    "dot with a number": lambda x: np.dot(x, 2),
    "tensordot": lambda x: np.tensordot(x, x[0]),
    "tensordot of axes": lambda x: np.tensordot(x, x.T, ([2, 0], [0, -1])),
    "tensordot of none": lambda x: np.tensordot(x[0], x[1, 0], 0),
    "reshape": lambda x: np.reshape(x.T, (4, -1)),
    "ravel": lambda x: np.ravel(x.T),
    "ravel as a method": lambda x: x[::-1].ravel(),
    "squeeze": lambda x: np.squeeze(x[:1, :, :1]),
    "squeeze as a method": lambda x: x[:1, :, :1].squeeze(-1),
    "expand_dims": lambda x: np.expand_dims(x, (0, -1)),
    "broadcast_to": lambda x: np.broadcast_to(x[:, :1], (5, 2, 7, 4)),
    "transpose": lambda x: np.transpose(x),
    "transpose of axes": lambda x: np.transpose(x, (1, -1, 0)),
    "moveaxis": lambda x: np.moveaxis(x, source=0, destination=-1),
    "concatenate": lambda x: np.concatenate([x, VALUES[:, :1], x[:, :0]], axis=-2),
    "concatenate flat": lambda x: np.concatenate((x, x[0].T), None),
    "stack": lambda x: np.stack([x, -x], axis=-1),
    "copy": lambda x: np.copy(x),
    "zeros_like": lambda x: np.zeros_like(x),
    "ones_like": lambda x: np.ones_like(x, "u1", shape=(2, 0)),
    "full_like": lambda x: np.full_like(x, 7),
    "a complex sum": lambda x: np.sum(x, dtype=complex),
    "a complex operand": lambda x: np.concatenate([x, VALUES * 1j]),
    "a complex ufunc": lambda x: np.add(x, x, dtype=complex),
    "where": lambda x: np.where(x > 0, x, 0.5),
    "sort": lambda x: np.sort(x, axis=None),
    "argsort": lambda x: x.argsort(1, kind="stable"),
    "searchsorted": lambda x: np.searchsorted(np.arange(9), v=x, side="right"),
    "cumsum": lambda x: x.cumsum(),
    "cumprod": lambda x: np.cumprod(x, 0, "i1"),
    "add.accumulate": lambda x: np.add.accumulate(x),
    "prod": lambda x: x.prod(axis=-1),
    "var": lambda x: (x[:1] + np.float32([[[0]], [[2]]])).var(0, ddof=1),
    "all": lambda x: (x > -9).all(1),
    "logical_or.reduce": lambda x: np.logical_or.reduce(x > 5),
    "clip": lambda x: x.clip(-2.5, None),
    "round": lambda x: np.round(x * 7, -1),
    "rint": lambda x: np.rint(x),
    "power": lambda x: np.power(x, 2),
    "diff": lambda x: np.diff(x, 2, 1, prepend=1),
    "isclose": lambda x: np.isclose(x, VALUES[0], atol=1),
    "outer": lambda x: np.outer(x[0], x[1, 0]),
    "vecdot": lambda x: np.vecdot(x, x[0]),
    "norm": lambda x: np.linalg.norm(x),
    "norm of rows": lambda x: np.linalg.norm(x, np.inf, 1, True),
    "norm of matrices": lambda x: np.linalg.norm(x, 1, (2, 0)),
    "take": lambda x: x.take([[5, -1]]),
    "take_along_axis": lambda x: np.take_along_axis(x, abs(VALUES) % 3, 1),
    "view": lambda x: x[::-1].view("u1"),
    "flatten": lambda x: x.transpose(2, 0, 1).flatten(),
    "roll": lambda x: np.roll(np.flip(x, 0), 1, 2),
    "tile": lambda x: np.tile(x.repeat(2, 1), 2),
    "vstack": lambda x: np.vstack(deque([np.hstack([x[0, 0], 1]), np.hstack([2, x[1, 0]])])),
    "triu": lambda x: np.triu(x, 1),
    "arange like": lambda x: np.arange(5, like=x),
    "asarray like": lambda x: np.asarray(x, dtype="f2", like=x),
}

ON_THE_HOST = {
    "a function that we lack": lambda x: np.median(x, axis=0),
    "a ufunc that we lack": lambda x: np.cbrt(x),
    "arrays in a list": lambda x: np.block([[x[0], x[1]]]),
    "arrays in another sequence": lambda x: np.dstack(deque([x[0], x[1]])),
    "an option that we lack": lambda x: np.sum(x, where=VALUES > 0),
    "an initial value": lambda x: np.max(x, initial=100),
    "another order": lambda x: np.copy(x, order="F"),
    "a mean of integers": lambda x: np.mean(x, dtype=np.int64),
    "long zeros": lambda x: np.zeros_like(x, "m8[s]"),
    "text as an operand": lambda x: np.where(x > 0, "yes", "no"),
    "the largest complex number": lambda x: np.max(x * 1j),
    "singular values": lambda x: np.linalg.norm(x[0], 2),
}

# These read a count or a range from the device, and nothing else.
WAITING = {
    "where": lambda x: np.where(x > 0),
    "argwhere": lambda x: [np.argwhere(x), np.flatnonzero(x)],
    "unique": lambda x: np.unique(x, True, True, True),
    "bincount": lambda x: [np.bincount(abs(x).ravel().astype("u2") * 600, minlength=3)],
    "weighted bincount": lambda x: [np.bincount(abs(VALUES).ravel() * 600, x.ravel(), 9000)],
    "histogram": lambda x: np.histogram(x, 7),
    "histogram of a range": lambda x: np.histogram(x, 4, (-4, 4), weights=x),
    "histogram of edges": lambda x: np.histogram(x, [-20, 0, 0.5, 8], density=True),
}

REFUSED = {
    "axis": lambda x: np.sum(x, axis=3),
    "cast": lambda x: np.add(x, 0.5, dtype="i4"),
    "reshape's order": lambda x: np.reshape(x, -1, order="K"),
    "ravel's order": lambda x: np.ravel(x, "Z"),
    "reshape without a copy": lambda x: np.reshape(x.T, -1, copy=False),
    "squeeze": lambda x: np.squeeze(x, 1),
    "transpose twice": lambda x: np.transpose(x, (0, 0, 1)),
    "transpose too few": lambda x: np.transpose(x, (0, 1)),
    "swapaxes": lambda x: np.swapaxes(x, 0, 3),
    "broadcast_to": lambda x: np.broadcast_to(x, (2, 3, 5)),
    "concatenate shapes": lambda x: np.concatenate([x, x[:, :2]]),
    "concatenate ranks": lambda x: np.concatenate([x, x[..., 0]], axis=2),
    "concatenate scalars": lambda x: np.concatenate([x[0, 0, 0], x[0, 0, 0]]),
    "stack": lambda x: np.stack([x, x[:1]]),
    "tensordot": lambda x: np.tensordot(x, x, 1),
    "out": lambda x: np.sum(x, axis=0, dtype="f8", out=np.empty((5, 3, 4))),
}


@pytest.fixture(params=["int16", "float32"])
def values(request):
    return VALUES.astype(request.param)


@pytest.mark.parametrize("call", ON_THE_DEVICE.values(), ids=ON_THE_DEVICE)
def test_ours_give_numpys_result_on_the_device(device, values, call):
    x, downloads = fk.asarray(values, device=device), _native.traffic(device)[1]
    result = call(x)
    assert _native.traffic(device)[1] == downloads
    assert (type(result), result.device) == (fk.Array, full_name(device))
    assert_equal(result, call(values), signed_zeros=False)


@pytest.mark.parametrize("call", ON_THE_HOST.values(), ids=ON_THE_HOST)
def test_the_rest_give_numpys_result_on_the_host(device, values, call):
    x = fk.asarray(values, device=device)
    with pytest.raises(fk.HostFallbackWarning, match=r"numpy\..* does not run on the device"):
        call(x)
    with warnings.catch_warnings(action="ignore", category=fk.HostFallbackWarning):
        result, expected = call(x), call(values)
    assert type(result) is type(expected)
    assert_same(result, expected)


def test_each_function_that_goes_through_the_host_warns_once():
    x = fk.ones(3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            np.ediff1d(x), np.exp2(x), np.asarray(x), np.array(["a"], like=x)
    assert [str(it.message).split()[0] for it in caught] == ["numpy.ediff1d", "numpy.exp2"]
    assert {it.filename for it in caught} == {__file__}


@pytest.mark.parametrize("call", WAITING.values(), ids=WAITING)
def test_results_of_unknown_size_stay_on_the_device(device, values, call):
    x, downloads = fk.asarray(values, device=device), _native.traffic(device)[1]
    results = call(x)
    assert _native.traffic(device)[1] - downloads <= 16
    assert {type(result) for result in results} == {fk.Array}
    assert_equal(results, call(values), signed_zeros=False)


def test_functions_that_write_in_place(device):
    x, values = fk.asarray(VALUES, device=device), VALUES.copy()
    for each in (x, values):
        np.copyto(each, np.int8([1, 2, 3, 4]), where=each < 0)
        np.copyto(each[0], 7.9, casting="unsafe")
        np.cumsum(each[1], axis=0, out=each[1])
        each.sort(axis=0)
    assert_same(x, values)
    with pytest.raises(TypeError, match="same_kind"):
        np.copyto(x, x / 2)
    assert np.array_equal(x, values) is np.allclose(x, values) is True


@pytest.mark.parametrize("call", REFUSED.values(), ids=REFUSED)
def test_errors_are_of_numpys_kind(values, call):
    with pytest.raises((TypeError, ValueError)) as expected:
        call(values)
    with pytest.raises(expected.type):
        call(fk.asarray(values))


@pytest.mark.parametrize("order", ["C", "F", "A", "K", "k", None])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[::-1, :, ::2],
        lambda x: x[:, :1],
        lambda x: x[:0],
        lambda x: np.broadcast_to(x[:, :1], x.shape),
    ],
    ids=["whole", "stepped", "one row", "empty", "broadcast"],
)
def test_an_order_follows_the_strides(values, view, order):
    for axes in itertools.permutations(range(3)):
        x, expected = (np.transpose(view(each), axes) for each in (fk.asarray(values), values))
        assert_same(np.ravel(x, order), np.ravel(expected, order))
        if order not in ("K", "k"):
            assert_same(np.reshape(x, (-1, 2), order), np.reshape(expected, (-1, 2), order))


@pytest.mark.parametrize(("copy", "first"), [(None, 7), (False, 7), (True, 0)])
def test_reshape_copies_as_it_is_told(copy, first):
    x = fk.zeros((2, 3))
    np.reshape(x.T, -1, order="F", copy=copy)[0] = 7
    assert x[0, 0].item() == first


def test_questions_copy_nothing(device):
    x, downloads = fk.zeros((2, 3), "f2", device=device), _native.traffic(device)[1]
    answers = np.shape(x), np.ndim(x), np.size(x), np.size(x, 1), np.result_type(x, np.int16, 1.0)
    assert answers == ((2, 3), 2, 6, 3, np.float32)
    assert _native.traffic(device)[1] == downloads


def test_a_rearranged_array_is_a_view_and_a_broadcast_one_is_read_only(device):
    x = fk.zeros((2, 3, 1), device=device)
    np.moveaxis(np.squeeze(x), 0, 1)[2, 0] = 5
    assert x.ravel().tolist() == [0, 0, 5, 0, 0, 0]
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(x, x.shape)[...] = 1


@pytest.mark.parametrize("dtype", [None, "f8"])
def test_a_reduction_fills_out(device, values, dtype):
    out = fk.zeros((3, 4), device=device)
    assert np.sum(fk.asarray(values, device=device), axis=0, dtype=dtype, out=out) is out
    assert_same(out, VALUES.sum(0, float))


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.fill_diagonal(x, 1),
        lambda x: np.nancumsum(np.ones((2, 2)), axis=0, out=x),
        lambda x: np.concatenate([np.ones((1, 2))] * 2, out=x),
    ],
)
def test_a_write_to_a_copy_is_refused(write):
    with pytest.raises(ValueError, match=r"read-only|not acceptable"):
        write(fk.zeros((2, 2)))


@pytest.mark.parametrize("question", [np.shares_memory, np.may_share_memory])
def test_overlap_is_not_answered_for_copies(question):
    x = fk.ones(3)
    with pytest.raises(TypeError, match="no implementation"):
        question(x, x)


def test_arrays_on_two_devices_are_not_joined():
    with pytest.raises(ValueError, match=r"on sim.*on cpu"):
        np.concatenate([fk.ones(2, device="cpu"), fk.ones(2, device="sim")])


def test_another_container_gets_its_turn():
    class Container:
        def __array_function__(self, function, types, arguments, keywords):
            return "theirs"

    assert np.concatenate([fk.ones(2), Container()]) == "theirs"


def test_its_size_counts_its_elements():
    assert 8000 < sys.getsizeof(fk.empty(1000)) < 9000
