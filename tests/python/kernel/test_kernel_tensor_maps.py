"""Tensor maps as kernel parameters."""

import math
import re

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.devices import require_hopper
from support.dtypes import random_values
from support.kernels import KERNELS, panic_of, refused, zeros
from support.ptxas import ptxas_report

SHAPES = [(5, 96), (3, 5, 37), (3, 1, 5, 48), (2, 3, 3, 5, 19)]

# Each takes an array with twice the wanted length along every axis, plus one.
VIEWS = {
    "corner": lambda x, shape: x[tuple(slice(n) for n in shape)],
    "offset": lambda x, shape: x[tuple(slice(1, n + 1) for n in shape)],
    "stepped": lambda x, shape: x[tuple(slice(0, 2 * n, 2) for n in shape)],
    "reversed": lambda x, shape: x[tuple(slice(n, 0, -1) for n in shape)],
}


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "tensor_maps.rs")


@pytest.fixture
def _hopper(device):
    require_hopper(device)


def copy(kernels, device, x, out):
    box = [2] * (out.ndim - 1) + [32 // out.dtype.itemsize]
    boxes = math.prod(-(-n // step) for n, step in zip(out.shape, box, strict=True))
    kernels.copy(x, out, grid=max(boxes, 1), device=device)


class TestCompiling:
    def test_a_map_is_a_grid_constant_that_is_never_copied(self, kernels, tmp_path):
        ptx = kernels.copy.ptx
        entries = re.findall(r"\.entry (copy_\w+)\((.*?)\)(.*?)\n}", ptx, re.DOTALL)
        assert len(entries) == 16
        for name, parameters, body in entries:
            rank = int(name[-1])
            sizes = re.findall(r"\.align (\d+) \.b8 \w+\[(\d+)\]", parameters)
            assert sizes == [("64", "128"), ("4", str(4 + 4 * rank))] * 2
            assert body.count(f"cp.async.bulk.tensor.{rank}d.") == 2
            assert body.count("cvta.param") == 2
            assert not re.search(r"\.local|ld\.param.*_param_[02]\b", body)

        # The file has a module for each target, and ptxas takes one at a time.
        report = ""
        for module in ptx.split("// ferrokern-ptx 2\n")[2:]:
            (tmp_path / "maps.ptx").write_text(module)
            report += ptxas_report(tmp_path / "maps.ptx", "sm_90a")
        frames = dict(re.findall(r"properties for (\w+)\s+(\d+) bytes stack frame", report))
        for name in [name for name, _, _ in entries] + ["multicast", "optional", "encoded_by_hand"]:
            assert frames[name] == "0"

    @pytest.mark.parametrize(
        ("parameter", "rule"),
        [
            ("InputMap<f32, 1, Box2d<8, 4>>", "from 2 to 5 axes"),
            ("InputMap<f32, 2, Box2d<257, 4>>", "from 1 to 256 elements"),
            ("OutputMap<u8, 2, Box2d<8, 4>>", "a multiple of 16 bytes"),
            ("Option<InputMap<f32, 2, Box2d<8, 64, 128>>>", "as many bytes as its swizzle"),
            ("InputMap<bool, 2, Box2d<8, 16>>", "integers or floats"),
            ("InputMap<[f32; 2], 2, Box2d<8, 16>>", "integers or floats"),
            ("InputMap<'static, f32, 2, Box2d<8, 4>>", "dropped while borrowed"),
        ],
    )
    def test_a_map_that_cannot_be_names_its_rule(self, parameter, rule):
        imports = "use ferrokern_std::{hopper::tma::*, kernel};"
        with pytest.raises(fk.CompileError, match=rule):
            fk.load(source=f"{imports} #[kernel] pub fn k(_x: {parameter}) {{}}")


@pytest.mark.usefixtures("_hopper")
class TestArguments:
    @pytest.mark.parametrize(
        ("shape", "box_bytes"), [((2, 40, 9), 256), ((2, 3, 1), 48), ((2, 0, 8), 16)]
    )
    def test_a_kernel_learns_the_shape(self, kernels, device, shape, box_bytes):
        x, found = np.zeros(shape, np.uint16), np.zeros(6, np.int64)
        for y, y_shape in [(None, [-1, -1]), (zeros(3, 5), [3, 5]), (zeros(0, 0), [0, 0])]:
            kernels.describe(x, y, found, device=device)
            assert found.tolist() == [*shape, box_bytes, *y_shape]

    @pytest.mark.parametrize("view", VIEWS)
    @pytest.mark.parametrize("is_on_host", [False, True])
    def test_what_is_not_stored_keeps_its_value(self, kernels, device, view, is_on_host):
        before = random_values((7, 11), "float32")
        whole = before.copy() if is_on_host else fk.asarray(before.copy(), device=device)
        x, found = np.zeros((1, 1, 8), np.uint16), np.zeros(6, np.int64)
        kernels.describe(x, VIEWS[view](whole, (3, 5)), found, device=device)
        assert_same(whole if is_on_host else whole.numpy(), before)

    def test_a_wrong_array_is_refused(self, kernels, device):
        x = zeros(8, 4)
        launch = {"grid": 1, "device": device}
        with refused(TypeError, "x", "InputMap", "float32", "float64"):
            kernels.optional(np.zeros((8, 4)), None, **launch)
        with refused(TypeError, "out", "2 axes", "None"):
            kernels.optional(x, zeros(1, 8, 4), **launch)
        with refused(TypeError, "x", "None"):
            kernels.optional(None, x, **launch)
        with refused(ValueError, "out", "overlap", "x"):
            kernels.optional(x, x[2:], **launch)
        with refused(ValueError, "out", "read-only"):
            kernels.optional(x, np.broadcast_to(zeros(4), (8, 4)), **launch)
        with refused(ValueError, "x", "at most 2147483647"):
            kernels.optional(np.broadcast_to(zeros(4), (2**31, 4)), None, **launch)


def test_a_copy_on_an_older_simulated_gpu_says_what_it_needs(kernels):
    with fk.testing.simulate("sm_80"):
        panic = panic_of(kernels.copy, zeros(2, 8), zeros(2, 8), grid=1, device="sim")
    assert panic.message == "this instruction needs sm_90, and the simulated GPU is sm_80"
    assert panic.file.endswith("tensor_maps.rs")


@pytest.mark.usefixtures("_hopper")
class TestCopies:
    @pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
    @pytest.mark.parametrize("shape", SHAPES, ids=str)
    def test_host_and_device_arrays(self, kernels, device, shape, dtype):
        x, out = random_values(shape, dtype), np.zeros(shape, dtype)
        on_device = fk.asarray(out.copy(), device=device)
        copy(kernels, device, x, out)
        copy(kernels, device, fk.asarray(x, device=device), on_device)
        assert_same(out, x)
        assert_same(on_device.numpy(), x)

    @pytest.mark.parametrize("view", VIEWS)
    @pytest.mark.parametrize("shape", SHAPES, ids=str)
    def test_views_and_what_lies_around_them(self, kernels, device, shape, view):
        # The rows are aligned, so that TMA addresses a corner of the array in place.
        whole = [2 * n + 1 for n in shape[:-1]] + [256]
        x, expected = random_values(whole, "float32"), np.full(whole, -1, np.float32)
        out = fk.asarray(expected.copy(), device=device)
        copy(
            kernels,
            device,
            VIEWS[view](fk.asarray(x, device=device), shape),
            VIEWS[view](out, shape),
        )
        VIEWS[view](expected, shape)[...] = VIEWS[view](x, shape)
        assert_same(out.numpy(), expected)

    @pytest.mark.parametrize("axes", [(1, 0, 2), (2, 1, 0)])
    def test_permuted_axes(self, kernels, device, axes):
        x = random_values((3, 5, 16), "float32")
        out = fk.asarray(np.zeros_like(x.transpose(axes), order="C"), device=device)
        copy(kernels, device, np.transpose(fk.asarray(x, device=device), axes), out)
        assert_same(out.numpy(), x.transpose(axes))

    def test_a_broadcast_input(self, kernels, device):
        x, out = np.broadcast_to(random_values(16, "float32"), (5, 16)), zeros(5, 16)
        copy(kernels, device, np.broadcast_to(fk.asarray(x[0].copy(), device=device), x.shape), out)
        assert_same(out, x)

    @pytest.mark.parametrize("shape", [(3, 5), (0, 8), (3, 0)])
    def test_what_lies_outside_an_input_is_zero(self, kernels, device, shape):
        x, out, expected = random_values(shape, "float32"), zeros(6, 16) + 1, zeros(6, 16)
        expected[: shape[0], : shape[1]] = x
        copy(kernels, device, fk.asarray(x, device=device), out)
        assert_same(out, expected)

    @pytest.mark.parametrize("width", [0, 32, 64, 128])
    @pytest.mark.parametrize("corner", [(0, 0), (-3, -8), (11, 56)])
    def test_a_tile_has_the_documented_layout(self, kernels, device, width, corner):
        x, columns = random_values((20, 72), "uint16"), width // 2 or 64
        tile = np.zeros(16 * columns, np.uint16)
        kernels.dump(x, corner, tile, WIDTH=width, grid=1, device=device)
        row, column = (at + 64 for at in corner)
        offsets = 2 * np.arange(tile.size)
        swizzled = offsets ^ (offsets // 128 * 16 % width) if width else offsets
        expected = np.pad(x, 64)[row : row + 16, column : column + columns]
        assert_same(tile[swizzled // 2], expected.ravel())

    @pytest.mark.parametrize("rows", [1, 5, 16, 40])
    def test_a_clamped_box(self, kernels, device, rows):
        x, tile = random_values((3, rows, 24), "uint16"), np.zeros((min(rows, 16), 8), np.uint16)
        kernels.dump_clamped(x, tile, grid=1, device=device)
        assert_same(tile, x[-1, :16, :8])

    def test_multicast(self, kernels, device):
        x, out = random_values((8, 4), "float32"), zeros(2, 8, 4)
        kernels.multicast(x, out, grid=2, device=device)
        assert_same(out, np.stack([x, x]))

    def test_an_optional_output(self, kernels, device):
        x, out = random_values((8, 4), "float32"), zeros(8, 4)
        kernels.optional(x, None, grid=1, device=device)
        kernels.optional(x, out, grid=1, device=device)
        assert_same(out, x)

    @pytest.mark.parametrize("shape", [(5, 16), (5, 13)])
    def test_a_graph_copies_what_the_array_holds_at_each_replay(self, kernels, device, shape):
        x, out = fk.asarray(zeros(*shape), device=device), fk.asarray(zeros(*shape), device=device)
        with fk.Graph() as graph:
            copy(kernels, device, x, out)
        for value in 1, 2:
            x[...] = value
            graph.replay()
            assert_same(out.numpy(), zeros(*shape) + value)
