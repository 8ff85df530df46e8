"""Products of tiles: every type, layout and form, and what happens when a kernel goes wrong."""

import functools
import pickle
import re

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.dtypes import BFLOAT16, E4M3
from support.kernels import KERNELS, assert_place, every_form, launched_ptx, panic_of, refused
from support.layouts import DEVICE, HOST, PADDED, SHIFTED, STEPPED, TRANSPOSED

SOURCE = KERNELS / "products.rs"
SUMS = {np.float16: np.float32, np.int8: np.int32, np.float32: np.float32, np.float64: np.float64}
SUMS[E4M3.type] = np.float32


@functools.cache
def kernels():
    return fk.load(SOURCE)


def noise(shape, dtype, most=4):
    """Small integers, whose products and sums are exact in every type."""
    seed = np.abs(shape)
    return np.random.default_rng(seed).integers(-most, most + 1, shape).astype(dtype)


def add_product(a, b, old, how, device, layout=DEVICE, **launch):
    out, buffer = layout.with_buffer(old, device)
    operands = [layout(x, device) for x in (a, a.swapaxes(1, 2), b, b.swapaxes(1, 2))]
    kernels().any_type(*operands, how, out, device=device, **launch)
    return np.asarray(out), np.asarray(buffer)


@every_form
@pytest.mark.parametrize("dtype", SUMS)
def test_products_of_each_type_are_exact_for_ragged_stacks(target, dtype):
    most = 127 if dtype == np.int8 else 4
    a, b = noise((2, 70, 75), dtype, most), noise((2, 75, 37), dtype, most)
    old = noise((2, 70, 37), SUMS[dtype])
    expected = (old + a.astype(np.float64) @ b.astype(np.float64)).astype(old.dtype)
    for how in range(4):
        assert_same(add_product(a, b, old, how, target)[0], expected)


@every_form
def test_every_8_bit_float_is_a_factor_on_either_side(target):
    values = np.arange(256, dtype=np.uint8).view(E4M3).reshape(1, 256, 1)
    one = np.ones((1, 1, 1), E4M3)
    for a, b in (values, one), (one, values.swapaxes(1, 2)):
        expected = a.astype(np.float32) * b.astype(np.float32)
        found = add_product(a, b, np.zeros_like(expected), 0, target)[0]
        assert_same(found, expected, signed_zeros=False)


@every_form
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_floats_keep_all_their_bits(target, dtype):
    a = np.random.default_rng(0).random((1, 64, 32)).astype(dtype)
    a[0, 3, 5] = np.finfo(dtype).max
    identity = np.eye(32, dtype=dtype)[None]
    assert_same(add_product(a, identity, np.zeros_like(a), 0, target)[0], a)


@every_form
@pytest.mark.parametrize("layout", [HOST, PADDED, SHIFTED, STEPPED, TRANSPOSED])
def test_any_layout_gives_the_same_and_nothing_else_is_written(target, layout):
    a, b = noise((1, 66, 40), np.float16), noise((1, 40, 36), np.float16)
    old = noise((1, 66, 36), np.float32)
    expected = layout.with_buffer(old + a.astype(np.float32) @ b, target)[1]
    assert_same(add_product(a, b, old, 1, target, layout)[1], np.asarray(expected))


@every_form
@pytest.mark.parametrize(
    "shape", [(0, 5, 5, 5), (1, 0, 5, 5), (1, 5, 0, 5), (1, 5, 5, 0), (1,) * 4]
)
def test_empty_and_tiny_arrays(target, shape):
    batch, rows, depth, columns = shape
    a, b = noise((batch, rows, depth), np.float16), noise((batch, depth, columns), np.float16)
    old = noise((batch, rows, columns), np.float32)
    assert_same(add_product(a, b, old, 0, target)[0], old + a.astype(np.float32) @ b)


@pytest.mark.parametrize("grid", [1, 2, 5, 7, (2, 3), 40], ids=str)
@pytest.mark.parametrize("shape", [(3, 300, 20), (1, 1100, 70), (13, 9, 9)], ids=str)
def test_any_grid_takes_each_tile_once(place, grid, shape):
    batch, rows, columns = shape
    a, b = np.ones((batch, rows, 1), np.float32), np.ones((batch, 1, columns), np.float32)
    out, _ = add_product(a, b, np.zeros(shape, np.float32), 0, place, grid=grid)
    assert_same(out, np.ones(shape, np.float32))


@every_form
def test_anything_may_follow_a_product_that_is_in_the_background(target):
    # Each other kind of step comes between two plain ones. A 6 loads its operands, but skips them.
    plan = "0102030405060660044"
    a, b = noise((70, 16 * len(plan)), np.float16), noise((16 * len(plan), 32), np.float16)
    out, is_used = np.empty((70, 32), np.float32), np.repeat([it != "6" for it in plan], 16)
    kernels().background(a, b, int(plan[::-1], 8), out, device=target, grid=2)
    assert_same(out, (a * is_used).astype(np.float32) @ b, signed_zeros=False)


@every_form
@pytest.mark.parametrize(("name", "width"), [("chain_192", 48), ("chain_256", 90)])
def test_a_product_is_the_left_operand_of_another(target, name, width):
    a, b, c = (noise(shape, np.float64, 1) for shape in [(150, 280), (150, width), (56, width)])
    out = np.empty((280, 56), BFLOAT16)
    getattr(kernels(), name)(*(x.astype(BFLOAT16) for x in (a, b, c)), out, device=target)
    assert_same(out, (a.T @ b @ c.T).astype(BFLOAT16))


@every_form
def test_reductions_broadcast_along_either_axis(target):
    x = noise((256, 48), np.float32, 1000)
    x[200, 20] = np.nan
    by_rows, by_columns = np.empty_like(x), np.empty_like(x)
    kernels().centre(x, by_rows, by_columns, device=target, grid=2)
    tiles = x.reshape(2, 128, 3, 16)
    assert_same(by_rows, (tiles - tiles.max(3, keepdims=True)).reshape(x.shape))
    assert_same(by_columns, (tiles + tiles.sum(1, keepdims=True)).reshape(x.shape))


@every_form
@pytest.mark.parametrize("layout", [DEVICE, SHIFTED, TRANSPOSED])
def test_overlapped_products_and_loads_into_registers(target, layout):
    a, b, bias = noise((64, 16), np.float16), noise((16, 40), np.float16), noise(64, np.float32)
    terms, out = noise((64, 40), np.float32, 9), np.empty((64, 40), np.float32)
    inputs = (layout(x, target) for x in (terms, bias))
    kernels().overlap(a, b, b + 1, *inputs, out, device=target)
    wide = a.astype(np.float32)
    assert_same(out, terms + wide @ (b + 1) - (wide @ b) * bias[:40] * bias[:, None])


@every_form
def test_outputs_with_other_counts_of_tiles_cannot_be_zipped(target):
    x = np.zeros((130, 40), np.float32)
    panic = panic_of(kernels().centre, x, x.copy(), x[:, :16].copy(), device=target)
    assert panic.message == "outputs with 3 and 1 tiles along an axis cannot be zipped"


def test_an_assertion_ahead_of_the_first_load_leaves_the_waits_plain():
    def looks_for_panics(before, body):
        source = KERNEL.format(parameters=OUT, body=f"{body} out.store(&x);")
        module = fk.load(
            source=source.replace("    for out", f"{before} for out"), min_arch="sm_90a"
        )
        return "ld.acquire.cta.shared" in launched_ptx(module)

    assert not looks_for_panics("assert!(x.shape()[0] > 3);", "")
    # Only the consumers run a closure, so the producer must learn that they have left.
    closure = "Matrix::<f32, 64, 1>::splat(0.0).for_each(|_| panic!())"
    assert looks_for_panics(f"if x.shape()[0] > 3 {{ {closure} }}", "")
    assert looks_for_panics("", "assert!(out.origin()[0] < 640);")


def gather(corners, tiles, device):
    x, counts = noise((200, 40), np.int16, 999), np.zeros(3, np.uint32)
    out = np.empty((tiles * 128, 16), np.int16)
    kernels().gather(x, np.int64(corners), counts, out, device=device, grid=2)
    return x, out, counts


@every_form
def test_a_table_places_loads_and_each_effect_happens_once(target):
    near = [(5, 8), (-100, -8), (190, 32), (200, 0), (0, 40), (-128, 0)]
    far = [(2**32, 0), (0, 2**32), (-(2**40), 8), (2**31 - 1, 2**31 - 8)]
    x, out, counts = gather(near + far, 10, target)
    padded = np.pad(x, 128)
    tiles = [padded[row + 128 :, column + 128 :][:128, :16] for row, column in near]
    assert_same(out, np.concatenate([*tiles, np.zeros((128 * len(far), 16), np.int16)]))
    assert counts.tolist() == [10, 10 * 128, 10 * 128 * 16]


@every_form
def test_a_panic_outside_closures_is_reported(target):
    with pytest.raises(fk.KernelPanic, match="the len is 5 but the index is 5"):
        gather([(0, 0)] * 5, 6, target)
    with pytest.raises(fk.KernelPanic, match="column 4, not at a multiple of 8") as caught:
        gather([(0, 0), (0, 4)], 2, target)
    assert_place(caught.value, SOURCE, "load(corners[")


BROKEN = {
    "thread": (17, 17),
    "warp": (16 * 16, 32 * 16 - 1),
    "warpgroup": (64 * 16, 128 * 16 - 1),
    "block": (0, 128 * 16 - 1),
}


@every_form
@pytest.mark.parametrize("overlapped", [False, True])
@pytest.mark.parametrize("who", BROKEN)
def test_a_panic_in_a_closure_ends_the_launch_and_the_device_lives(target, who, overlapped):
    a, b = noise((130, 200), np.float16), noise((200, 16), np.float16)
    out = np.empty((130, 16), np.float32)
    for step in (1, 12):
        arguments = a, b, [*BROKEN[who], step], overlapped, out
        panic = panic_of(kernels().fragile, *arguments, device=target, grid=1)
        assert panic.message == "an item broke"
        assert_place(panic, SOURCE, "assert!(k != step")
    kernels().fragile(a[:, :40], b[:40], [0, 0, 99], overlapped, out, device=target)
    assert_same(out, a[:, :40].astype(np.float32) @ b[:40])


@every_form
def test_panics_end_unrolled_closures_and_reductions_of_columns(target):
    x, out = noise((100, 16), np.float32), np.empty((64, 16), np.float32)
    rows, never = np.arange(30, dtype=np.uint32), 9999
    for broken in [(77, never), (never, 77)]:
        panic = panic_of(kernels().paged, x, rows, 30, broken, out, device=target)
        assert panic.message == "a pass broke"
    panic = panic_of(kernels().paged, x, rows, 31, (never, never), out, device=target)
    assert panic.message.endswith("the len is 30 but the index is 30")
    kernels().paged(x, rows, 30, (never, never), out, device=target)
    assert_same(out, np.tile(sum(x[row : row + 64].sum(0) for row in rows), (64, 1)))


def test_a_stage_that_threads_have_read_is_fenced_before_tma_fills_it_again():
    a, b = noise((1, 20, 600), np.float64), noise((1, 600, 20), np.float64)
    operands = [x.copy() for x in (a, a.swapaxes(1, 2), b, b.swapaxes(1, 2))]
    fk.testing.assert_race_free(kernels().any_type, *operands, 0, np.zeros((1, 20, 20)))


@pytest.mark.parametrize(
    ("arch", "own"),
    [
        ("sm_75", {"load of 1 B", "load of 16 B", "store of 8 B"}),
        ("sm_80", {"cp.async of 16 B", "store of 8 B"}),
        ("sm_90", {"bulk copy (TMA)"}),
    ],
)
def test_the_report_of_a_panic_in_a_closure_is_no_access_of_the_kernels(arch, own, capsys):
    with fk.testing.simulate(arch):
        kernels().fragile.report(device="sim")
    text = capsys.readouterr().out
    assert "an item broke" in text
    accesses = text.split("Global memory accesses")[1].split("\n\n")[0]
    assert set(re.findall(r"\d+ x ([^,\n]+)", accesses)) == own


def test_a_pickle_has_every_form():
    copy = pickle.loads(pickle.dumps(kernels()))
    for instruction in ("wgmma.mma_async", "cp.async.cg", "red.release.cta.shared"):
        assert instruction in copy.any_type.ptx


def test_a_file_may_have_other_kernels_too(tmp_path):
    plain = (
        "#[kernel] pub fn plain(x: &[f32], out: Output<f32>) { for (i, y) in out { *y = x[i] } }"
    )
    source = KERNEL.format(parameters=OUT, body="out.store(&x);") + plain
    (tmp_path / "both.ptx").write_text(fk.load(source=source).plain.ptx)
    built = fk.load(tmp_path / "both.ptx")
    assert built.plain.ptx == built.wrong.ptx
    assert built.plain.ptx.count(".entry wrong(") == 3


def test_another_kind_of_kernel_cannot_share_a_static_with_it():
    count = "ALL.fetch_add(1, Relaxed);"
    source = KERNEL.format(parameters=OUT, body=f"x.for_each(|_| {{ {count} }});")
    source += f"static ALL: AtomicU32 = AtomicU32::new(0); #[kernel] pub fn plain() {{ {count} }}"
    with refused(fk.CompileError, "wrong", "mutable static", "plain"):
        fk.load(source=source)


def test_the_launch_is_not_the_callers_to_choose():
    x = np.zeros((1, 1), np.float32)
    with refused(ValueError, "block", "384"):
        kernels().centre(x, x.copy(), x.copy(), block=256)
    with refused(ValueError, "shared_bytes"):
        kernels().centre(x, x.copy(), x.copy(), shared_bytes=1024)


KERNEL = """use ferrokern_std::{{prelude::*, atomic::{{AtomicU32, Ordering::Relaxed}}}};
#[kernel]
pub fn wrong(mut x: Operands<f32, 2, Shape2<64, 16>>, n: &AtomicU32, {parameters}) {{
    for out in out {{
        let x = x.load(out.origin()).to_matrix();
        {body}
    }}
}}
"""
OUT = "out: Products<f32, 2, Shape2<64, 16>>"
MISTAKES = {
    "atomic": (OUT, "n.fetch_add(1, Relaxed);", "wrong.rs:6: .* must be in `tile::once`"),
    "print": (OUT, 'println!("{}", 1);', "wrong.rs:6: .* must be in `tile::once`"),
    "repeated": (
        OUT,
        "x.row_sum().map(|_| n.fetch_add(1, Relaxed));",
        "wrong.rs:6: several threads run this closure",
    ),
    "position": (OUT, "if thread::thread_idx_x() > 9 { out.store(&x) }", "cannot read their"),
    "nested": (
        OUT,
        "x.for_each(|_| _ = Matrix::<f32, 64, 1>::splat(0.0));",
        "wrong.rs:6: .* cannot be inside a closure",
    ),
    "clone": (OUT, "x.for_each(|_| _ = x.clone());", "wrong.rs:6: .* cannot be inside a closure"),
    "rows": (OUT, "Matrix::<f32, 16, 1>::splat(0.0);", "wrong.rs:6: .* as many as a tile"),
    "registers": (
        "mut w: Operands<f64, 2, Shape2<16, 256>>, " + OUT,
        "x.map(f64::from).times(&w.load([0, 0]));",
        "wrong.rs:6: .* need 256 registers in each thread, but there is room for 208$",
    ),
    "recursive": (
        OUT,
        "fn f(n: f32) -> f32 { if n < 1.0 { n } else { f(n - 1.0) * f(n - 2.0) } } "
        "out.store(&x.map(f));",
        "cannot be recursive",
    ),
    "cell": (
        OUT,
        "let cell = core::panic::AssertUnwindSafe(core::cell::Cell::new(0.0)); let cell = &cell; "
        "x.for_each(move |item| cell.set(item));",
        "cannot capture a cell",
    ),
    "local atomic": (
        OUT,
        "let flag = AtomicU32::new(0); x.for_each(|_| flag.store(1, Relaxed)); "
        "if flag.into_inner() == 1 { return }",
        "wrong.rs:6: .* not a local variable",
    ),
    "local atomic in a call": (
        OUT,
        "#[inline(never)] fn set(flag: &AtomicU32) { flag.store(1, Relaxed) } "
        "let flag = AtomicU32::new(0); x.for_each(|_| set(&flag)); "
        "if flag.into_inner() == 1 { return }",
        "not a local variable",
    ),
    "local atomic in a table": (
        OUT,
        "let flag = AtomicU32::new(0); let all = [&flag, n, n, n, &flag]; "
        "x.for_each(|i| all[i as usize].store(1, Relaxed)); if flag.into_inner() == 1 { return }",
        "not a local variable",
    ),
    "allocation": (
        OUT,
        "let all = vec![1.0; out.shape()[0]]; out.store(&x.map(|i| all[i as usize]));",
        "an allocation must be in `tile::once`",
    ),
    "two scratches": (
        OUT,
        "x.to_operand().times(&x.to_operand().transpose());",
        "wrong.rs:6: .* must be dropped before the next is made",
    ),
    "scratch and columns": (
        OUT,
        "let _held = x.to_operand(); x.column_sum();",
        "wrong.rs:6: .* before a reduction of columns",
    ),
    "integer sums": (f"{OUT}, s: Sums<i32, 2, Shape2<64, 32>>", "", "`Sums` must be `f32`"),
    "broadcast": (OUT, "_ = x.row_sum() * &x;", "wrong.rs:6: only the right matrix broadcasts"),
    "output": (f"{OUT}, other: Output<f32>", "", "other outputs must be `Products` too"),
    "no products": ("out: Tiles<f32, 2, Shape2<64, 16>>", "", "also needs `Products`"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_a_compile_error(mistake, tmp_path):
    parameters, body, message = MISTAKES[mistake]
    (tmp_path / "wrong.rs").write_text(KERNEL.format(parameters=parameters, body=body))
    with pytest.raises(fk.CompileError, match=message):
        _ = fk.load(tmp_path / "wrong.rs").wrong.ptx
