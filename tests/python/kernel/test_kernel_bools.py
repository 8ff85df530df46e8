"""Any byte but zero is true, as in NumPy. An image of one bit from Pillow has 255 for True."""

import re

import numpy as np
import pytest

import ferrokern as fk
from support.compare import to_host
from support.kernels import KERNELS, launched_ptx

BYTES = np.uint8([[255, 0, 2, 1], [128, 254, 1, 3], [0, 0, 64, 0]])
TRUTH = BYTES != 0


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "types.rs")


@pytest.fixture(params=["numpy", "device"])
def place(request, device):
    return (
        np.copy if request.param == "numpy" else lambda x: fk.asarray(x, device=device, copy=True)
    )


@pytest.fixture
def mask(place):
    mask = place(BYTES.view(bool))
    assert bytes_of(mask) == BYTES.tolist()
    return mask


def bytes_of(mask):
    return to_host(mask).view(np.uint8).tolist()


def shown(kernel, argument, device):
    out = np.zeros(1)
    kernel(argument, out, device=device)
    return out.item()


def test_a_slice(kernels, device, mask):
    assert shown(kernels.count, mask, device) == TRUTH.sum()
    assert shown(kernels.count_fours, mask, device) == 1
    assert shown(kernels.one_flag, mask[0, :1], device) == 1
    assert bytes_of(mask) == BYTES.tolist()


def test_an_index_stays_inside_its_array(kernels, device, mask):
    out = fk.zeros((200, 2), np.uint8, device=device)
    kernels.one_hot(mask, out[: BYTES.size])
    assert out[: BYTES.size].tolist() == [[not it, it] for it in TRUTH.flat]
    assert not out[BYTES.size :].numpy().any()


def test_slices_that_are_compared_as_bytes(kernels, device, place):
    assert shown(kernels.same_halves, place(np.uint8([255, 0, 1, 0]).view(bool)), device) == 1
    assert shown(kernels.same_halves, place(np.uint8([255, 0, 1, 2]).view(bool)), device) == 0


@pytest.mark.parametrize("cut", [np.s_[:], np.s_[::-1], np.s_[:, ::2]], ids=str)
def test_a_view(kernels, device, mask, cut):
    out = np.zeros(TRUTH[cut].T.shape, np.uint32)
    kernels.widen_view(mask[cut].T, out, device=device)
    assert out.tolist() == TRUTH[cut].T.tolist()
    assert bytes_of(mask) == BYTES.tolist()


def test_a_broadcast_view(kernels, device):
    out = np.zeros((5, 4), np.uint32)
    kernels.widen_view(np.broadcast_to(BYTES[0].view(bool), (5, 4)), out, device=device)
    assert out.tolist() == [[1, 0, 1, 1]] * 5


@pytest.mark.parametrize("kernel", ["invert", "invert_rows"])
def test_the_old_contents_of_an_output(kernels, device, mask, kernel):
    getattr(kernels, kernel)(mask, device=device)
    assert bytes_of(mask) == (~TRUTH).tolist()


def test_values(kernels, device):
    for flags in BYTES[0].view(bool), BYTES[0].tobytes():
        assert shown(kernels.flags, flags, device) == 3
    assert shown(kernels.cell, bytes([200, 255, 0, 2, 100, 7]), device) == 3300


def test_fields_in_an_array_of_structs(kernels, device, place):
    rows = [[200, 255, 0, 2, 100, 7], [5, 2, 2, 2, 6, 0]]
    cells = place(np.uint8(rows))
    assert shown(kernels.cells, cells, device) == 3300 + 3011
    assert cells.tolist() == rows
    kernels.age(cells, device=device)
    assert cells.tolist() == [[200, 1, 0, 1, 102, 1], [5, 1, 1, 1, 7, 0]]


@pytest.mark.parametrize(("use_mask", "expected"), [(True, TRUTH), (False, BYTES)])
def test_an_array_of_numbers_beside_it_keeps_its_values(kernels, device, mask, use_mask, expected):
    out = np.zeros_like(BYTES)
    kernels.either(use_mask, mask, BYTES, out, device=device)
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("kernel", "dtype", "expected"), [("count", bool, 3), ("cells", np.uint8, 2255)]
)
def test_bytes_that_change_after_a_graph_was_recorded(kernels, device, kernel, dtype, expected):
    given, out = fk.zeros(6, dtype, device=device), fk.zeros(1, device=device)
    with fk.Graph() as graph:
        getattr(kernels, kernel)(given, out)
    given[...] = np.uint8([255, 0, 2, 9, 0, 0]).view(dtype)
    graph.replay()
    assert out.item() == expected


@pytest.mark.parametrize("kernel", ["count", "count_fours", "one_hot", "widen_view", "invert"])
def test_a_gpu_needs_no_copy_where_the_kernels_loads_are_known(kernels, kernel):
    # The first header is that of the whole file.
    _, own = re.findall(rf"(?s)// kernel {kernel}\n(.*?)// (?:kernel|end)", launched_ptx(kernels))
    assert "// normalises_bools 0\n" in own


BUILT_IN = {
    "sum": lambda m, x: m.sum(x),
    "sum of rows": lambda m, x: m.sum(x, axis=1),
    "mean": lambda m, x: m.mean(x, axis=1),
    "max": lambda m, x: m.max(x, axis=0),
    "min": lambda m, x: m.min(x, axis=0),
    "argmax": lambda m, x: m.argmax(x, axis=1),
    "argmin": lambda m, x: m.argmin(x, axis=1),
    "add": lambda m, x: m.add(x, x[::-1]),
    "add a number": lambda m, x: m.add(x, 1),
    "multiply": lambda m, x: m.multiply(x, x[::-1]),
    "minimum": lambda m, x: m.minimum(x, x[::-1]),
    "maximum": lambda m, x: m.maximum(x, x[::-1]),
    "matmul": lambda m, x: m.matmul(x, x[::-1].T),
    "matmul with a vector": lambda m, x: m.matmul(x[:, :2], x[1, 2:]),
    "astype": lambda m, x: x.astype(np.float32),
}


@pytest.mark.parametrize("function", BUILT_IN.values(), ids=BUILT_IN)
def test_built_in_functions(device, function):
    found = function(fk, fk.asarray(BYTES.view(bool), device=device))
    assert found.tolist() == function(np, TRUTH).tolist()
