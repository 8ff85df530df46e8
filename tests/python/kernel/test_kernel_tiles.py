"""Tiles in registers and in shared memory, and outputs that blocks write a tile at a time."""

import numpy as np
import pytest

import ferrokern as fk
from ferrokern.testing import assert_race_free
from support.compare import assert_same
from support.kernels import KERNELS, assert_place, panic_of, refused
from support.layouts import DEVICE, PADDED, SHIFTED, STEPPED, TRANSPOSED

SOURCE = KERNELS / "tiles.rs"
FILL = 99
EDGES = {"repeat": 0, "zero": 1, "wrap": 2, "fill": 3}
each_edge = pytest.mark.parametrize("edge", EDGES)
LAYOUTS = [DEVICE, PADDED, SHIFTED, STEPPED, TRANSPOSED]


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


def noise(shape, dtype):
    return np.random.default_rng(0).integers(1, 90, shape).astype(dtype)


def shifted(values, shape, shift, edge):
    """The part of `values` that has this shape and starts at `shift`, by NumPy's indexing."""
    indices = np.indices(shape) + np.reshape(shift, [-1] + [1] * len(shape))
    mode = "wrap" if edge == "wrap" else "clip"
    taken = values.ravel()[np.ravel_multi_index(indices, values.shape, mode)]
    if edge in ("repeat", "wrap"):
        return taken
    inside = [(at >= 0) & (at < length) for at, length in zip(indices, values.shape, strict=True)]
    return np.where(np.all(inside, axis=0), taken, FILL if edge == "fill" else 0)


def blank(shape, dtype, layout, device):
    return layout.with_buffer(np.full(shape, 77, dtype), device)


def assert_written(out, buffer, layout, expected, device):
    """The output has the values, and what lies around it in its buffer is untouched."""
    assert_same(out.numpy(), expected)
    assert_same(buffer.numpy(), layout.with_buffer(expected, device)[1].numpy())


@each_edge
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_tile_is_loaded_from_anywhere_and_stored_clipped(kernels, device, edge, dtype):
    shifts = [(0, 0), (-2, -8), (3, 1), (-40, 300), (2**40, -(2**41))]
    for layout, shift, width in zip(LAYOUTS, shifts, [140, 144, 133, 1, 8], strict=True):
        values = noise((11, width), dtype)
        for where in (0, 4), shift:
            out, buffer = blank((10, 136), dtype, layout, device)
            kernels.shift(layout(values, device), where, EDGES[edge], FILL, out)
            assert_written(out, buffer, layout, shifted(values, out.shape, where, edge), device)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_rows_of_every_alignment_are_loaded_and_stored(kernels, device, dtype):
    # Odd widths give each row another alignment, and some tiles lie wholly inside both arrays.
    values = noise((21, 271), dtype)
    for layout, where in (DEVICE, (0, 0)), (SHIFTED, (1, 3)), (DEVICE, (-1, -2)):
        out, buffer = blank((19, 267), dtype, layout, device)
        kernels.shift(layout(values, device), where, EDGES["fill"], FILL, out)
        assert_written(out, buffer, layout, shifted(values, out.shape, where, "fill"), device)


@each_edge
@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_a_halo_holds_the_neighbours(kernels, device, edge, dtype):
    offsets = [(-1, -2, -3), (1, 2, 3), (0, 1, -1), (1, -2, 3), (-1, 2, 0)]
    for layout, offset, width in zip(LAYOUTS, offsets, [16, 24, 13, 2, 12], strict=True):
        values = noise((4, 6, width), dtype)
        out, buffer = blank(values.shape, dtype, layout, device)
        kernels.neighbours(layout(values, device), offset, EDGES[edge], FILL, out)
        assert_written(out, buffer, layout, shifted(values, out.shape, offset, edge), device)


def test_a_neighbour_beyond_the_halo_panics(kernels, device):
    values = noise((3, 5, 12), np.int16)
    panic = panic_of(kernels.neighbours, values, (0, 3, 0), 0, 0, values.copy(), device=device)
    assert_place(panic, SOURCE, "neighbour(at, offset)")
    assert panic.message == "a neighbour is outside a tile of length 5 with a halo of 2"


def test_an_empty_array_has_only_what_fills_it(kernels, device):
    empty, out = np.empty((0, 8), np.float32), np.ones((2, 8), np.float32)
    kernels.shift(empty, (0, 0), EDGES["fill"], FILL, out, device=device)
    assert (out == FILL).all()
    panic = panic_of(kernels.shift, empty, (0, 0), EDGES["wrap"], 0, out, device=device)
    assert "empty array has no edge" in panic.message
    kernels.shift(out, (0, 0), EDGES["wrap"], 0, empty, device=device)


def test_a_large_shared_tile_is_sliced(kernels, device, capsys):
    values, out = noise((71, 204), np.float32), np.empty((3, 204), np.float32)
    kernels.last_rows(values, out, device=device)
    assert_same(out, values[68:])
    kernels.last_rows.report(device=device)
    assert f"{70 * 204 * 4} dynamic bytes" in capsys.readouterr().out, "each row is padded"


@pytest.mark.parametrize("grid", [None, 1, (2, 2), 9])
def test_any_grid_writes_each_part_once(kernels, device, grid):
    values, out = noise(4001, np.int64), np.arange(4001)
    sums = np.pad(values, (0, 4500 - 4001)).reshape(-1, 3, 300).sum(axis=2)
    expected = out + values + np.repeat(sums.cumsum(axis=1) - sums, 300)[:4001]
    kernels.running_sums(values, out, grid=grid, device=device)
    assert_same(out, expected)


@pytest.mark.parametrize(
    ("case", "shape"), list(enumerate([(5, 7), (70, 36), (3, 1100), (32, 128)]))
)
def test_reductions_have_the_same_bits_on_every_device(kernels, device, case, shape):
    values = np.random.default_rng(0).uniform(-2, -1, shape).astype(np.float32)
    values[1, 2] = 0
    out, on_cpu = np.empty((2, 1100, 3), np.float32)
    kernels.reduce(values, out, CASE=case, device=device)
    kernels.reduce(values, on_cpu, CASE=case, device="cpu")
    assert_same(out, on_cpu)

    exact = values.astype(np.float64)
    np.testing.assert_allclose(out[:, 0], exact.sum(), rtol=1e-6)
    np.testing.assert_allclose(out[:, 1], np.resize(exact.sum(axis=1), 1100), rtol=1e-6)
    assert_same(out[:, 2], np.resize(values.max(axis=0), 1100))

    values[-1, -1] = np.nan
    kernels.reduce(values, out, CASE=case, device=device)
    assert_same(out[:, 2], np.resize(values.max(axis=0), 1100))


def test_each_of_three_axes_is_reduced(kernels, device):
    values = noise((3, 4, 11), np.int32)
    out = np.empty_like(values)
    kernels.minima(values, out, device=device)
    assert_same(out, sum(values.min(axis, keepdims=True) for axis in range(3)))


@pytest.mark.parametrize("mask", [0, 1, 31, 63, 255, 2**64 - 4, 2**64 - 64, 0b1010_0101])
def test_the_items_that_differ_in_the_bits_of_a_mask_are_reduced(kernels, device, mask):
    values, out = noise(512, np.float32), np.empty(512, np.float32)
    kernels.group_sums(values, mask, out, device=device)
    firsts = np.arange(512) & ~(mask % 256)
    sums = np.bincount(firsts, values, 512).astype(np.float32)
    assert_same(out, np.where(firsts == np.arange(512), sums, -1))


def test_a_very_large_tile_fits_the_stack(kernels, device):
    out = noise((190, 256), np.uint8)
    expected = out ^ np.indices(out.shape).sum(axis=0).astype(np.uint8)
    kernels.scramble(out, device=device)
    assert_same(out, expected)


def test_a_tile_is_transposed_and_reshaped(kernels, device):
    values, out = noise((3, 5, 12, 3), np.uint8), np.empty((4, 45, 3), np.uint8)
    kernels.rearrange(values, out, device=device)
    assert_same(out, values.transpose(0, 2, 1, 3).reshape(out.shape))


def test_a_shared_tile_is_replaced_in_a_loop_and_once_runs_once(kernels, device):
    out, tiles = np.arange(1500, dtype=np.uint32), np.zeros(1, np.uint32)
    expected = np.roll(out.reshape(3, 500), -7, axis=1).ravel()
    kernels.rotate(7, tiles, out, device=device)
    assert_same(out, expected)
    assert tiles[0] == 3


def test_a_local_atomic_is_each_threads_own_on_every_device(kernels, device):
    out = np.arange(256, dtype=np.uint32)
    kernels.count_locally(out, device=device)
    np.testing.assert_array_equal(out, np.arange(256))


def test_a_histogram_needs_no_grid(kernels, device):
    values = np.random.default_rng(0).integers(0, 280, (40, 333), np.uint32)
    totals = np.ones(280, np.uint32)
    kernels.count(values, totals, device=device)
    np.testing.assert_array_equal(totals, 1 + np.bincount(values.ravel()))

    values[7, 7] = 290
    panic = panic_of(kernels.count, values, totals, device=device)
    assert panic.message == "bin 290 is not empty, but there are only 280 totals"
    values[7, 7] = 300
    assert_place(panic_of(kernels.count, values, totals, device=device), SOURCE, "count(bin as")


@pytest.mark.parametrize("negative", [np.s_[0], np.s_[37], np.s_[32:64], np.s_[1:]], ids=str)
def test_a_panic_in_a_closure_ends_the_block(kernels, device, negative):
    values, out = np.full(256, 2, np.float32), np.empty(256, np.float32)
    values[negative] = -1e-6
    assert_place(panic_of(kernels.halve, values, out, device=device), SOURCE, "assert!(value >=")
    kernels.halve(np.ones(256, np.float32), out, device=device)
    assert (out == 1 / 512).all()


def test_outputs_with_different_tiles_are_zipped(kernels, device):
    fine, (coarse, again) = np.empty((7, 90), np.uint32), np.empty((2, 3, 3), np.uint32)
    kernels.number(fine, coarse, again, device=device)
    np.testing.assert_array_equal([coarse.ravel(), again.ravel()], [range(9)] * 2)
    assert_same(fine, coarse.repeat(3, axis=0).repeat(40, axis=1)[:7, :90])

    for others in (coarse[:2], again), (coarse, again[:2]):
        panic = panic_of(kernels.number, fine, *others, device=device)
        assert panic.message == "outputs with 3 and 2 tiles along an axis cannot be zipped"


def test_every_device_has_a_block_for_each_tile(kernels, device):
    out = np.zeros(300, np.uint64)
    kernels.shares(1000, out, device=device)
    assert out.tolist() == [4] * 100 + [3] * 200


def test_without_an_output_or_origins_the_grid_must_be_given(kernels, device):
    blocks = np.zeros(1, np.uint32)
    with refused(ValueError, "grid"):
        kernels.count_blocks(blocks, device=device)
    kernels.count_blocks(blocks, grid=5, device=device)
    assert blocks[0] == 5


def test_the_race_detector_finds_nothing(kernels):
    cube, ring = noise((3, 5, 12), np.int32), np.arange(500, dtype=np.uint32)
    assert_race_free(kernels.minima, cube, cube.copy())
    assert_race_free(kernels.running_sums, noise(1000, np.int64), noise(1000, np.int64), grid=1)
    assert_race_free(kernels.rotate, 2, np.zeros(1, np.uint32), ring)
    assert_race_free(kernels.count, noise((9, 9), np.uint32), np.zeros(90, np.uint32), grid=1)
    assert_race_free(
        kernels.group_sums, noise(512, np.float32), 255, noise(512, np.float32), grid=1
    )
    wide = noise((3, 1100), np.float32)
    assert_race_free(kernels.reduce, wide, np.zeros((1100, 3), np.float32), CASE=2)


def test_a_call_cannot_choose_the_block_or_the_shared_memory(kernels, device):
    values = np.zeros(256, np.float32)
    with refused(ValueError, "block", "256"):
        kernels.halve(values, values.copy(), block=128, device=device)
    with refused(ValueError, "tiles", "shared_bytes"):
        kernels.halve(values, values.copy(), shared_bytes=64, device=device)


KERNEL = """use ferrokern_std::prelude::*;
#[kernel{options}]
pub fn wrong(x: &[f32], steps: u32, out: Tiles<f32, 1, Shape1<256>>) {{
    for out in out {{
        let tile = Tile::<f32, Shape1<256>>::load(x, [0], Edge::Zero);
        {body}
    }}
}}
"""
# For each mistake: the kernel's options, its body, and what the error says.
MISTAKES = {
    "registers": (
        "",
        "out.store(Tile::splat(Tile::<f32, Shape2<300, 256>>::splat(1.0).sum()));",
        "a thread has 255 registers, but this tile needs 300",
    ),
    "shared memory": (
        "",
        "out.store(Shared::<f32, Shape1<60000>>::load(x, [0], Edge::Zero).slice([9]));",
        "wrong.rs:6: .* needs 240000 bytes of shared memory, but no GPU has more than 232448",
    ),
    "kept": (
        "",
        "let mut s = tile.share(); for _ in 0..steps { s = s.to_tile().share(); } "
        "out.store(s.to_tile());",
        "wrong.rs:6: .* not a constant",
    ),
    "nested": (
        "",
        "out.store(tile.map(|_| tile.sum()));",
        "wrong.rs:6: .* inside a tile's closure",
    ),
    "all pairs": (
        "",
        "tile.for_each(|a| tile.for_each(|b| assert!(a == b)));",
        "wrong.rs:6: .* inside a tile's closure",
    ),
    "counted by all": (
        "",
        "Histogram::<4>::new().count(0);",
        "wrong.rs:6: add to a histogram in a tile's closure",
    ),
    "block": ("(block = 128)", "out.store(tile);", "uses tiles.* leave out `block`"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_a_compile_error(mistake, tmp_path):
    options, body, message = MISTAKES[mistake]
    (tmp_path / "wrong.rs").write_text(KERNEL.format(options=options, body=body))
    with pytest.raises(fk.CompileError, match=message):
        _ = fk.load(tmp_path / "wrong.rs").ptx
