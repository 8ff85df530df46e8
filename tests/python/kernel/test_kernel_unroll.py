"""`#[unroll]`."""

import re

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS
from support.ptxas import ptxas_report

UNROLL = KERNELS / "unroll.rs"
LEN = 48
START = list(range(100, 100 + LEN))


@pytest.fixture(scope="module")
def module():
    return fk.load(UNROLL)


def mix(x):
    x %= 2**32
    for _ in range(16):
        x = (x ^ x >> 7) * 0x2545F491 % 2**32
    return x


def result(kernel, *arguments, device, **constants):
    out = np.array([START], np.uint32)
    kernel(*arguments, out, device=device, **constants)
    return out[0].tolist()


def test_a_reversed_inclusive_range(module, device):
    expected = [START[0]] + [mix(START[i] ^ START[i - 1] ^ 5) for i in range(1, LEN)]
    assert result(module.ranges, [5], device=device) == expected


def test_zip_enumerate_and_step_by_over_an_array_by_value(module, device):
    expected = [mix(mix(2 * START[i - 1] + 5)) if i % 2 else START[i] for i in range(LEN)]
    assert result(module.adapters, [5], device=device) == expected


@pytest.mark.parametrize("count", [0, 7, LEN, LEN + 9])
def test_a_zip_with_a_slice_of_any_length(module, device, count):
    expected = [mix(item + i) if i < count else item for i, item in enumerate(START)]
    assert (
        result(module.zipped_with_a_slice, np.arange(count, dtype=np.uint32), device=device)
        == expected
    )


def test_nested_loops_with_labels(module, device):
    # Row 4 ends at its second item, row 5 skips one, row 6 ends at its third, and row 8 stops.
    untouched = {7, 8, 9, 11, 17, 18, 19, 20, *range(30, LEN)}
    expected = [item if i in untouched else mix(item) for i, item in enumerate(START)]
    assert result(module.nested, [107, 111, 117, 130], device=device) == expected


def test_helpers_methods_and_closures(module, device):
    first = [mix(mix(item)) if i < 40 else mix(item) for i, item in enumerate(START)]
    expected = [mix(mix(item ^ 5) ^ i) for i, item in enumerate(first)]
    assert result(module.helpers, [5], device=device) == expected


@pytest.mark.parametrize("count", [0, 1, LEN])
def test_a_count_from_a_const_generic(module, device, count):
    expected = [*map(mix, START[:count]), *START[count:]]
    assert result(module.generic, device=device, N=count) == expected


def test_a_macros_arguments_keep_their_precedence(module, device):
    out = np.zeros((1, 4), np.int32)
    module.macro_arguments(out, device=device)
    assert out.tolist() == [[30, -9, 1800, 7]]


def test_every_array_is_in_registers(module):
    ptx = module.__native__.split_ptx
    assert ".local" not in ptx
    assert "ferrokern_unroll" not in ptx
    assert re.findall(r"// finding \w+ slow.*", ptx) == []


def test_it_frees_a_kernel_of_its_stack_frame_and_of_serialised_wgmma(tmp_path):
    def assembled(source):
        (tmp_path / "kernel.ptx").write_text(fk.load(source=source).product.ptx)
        return ptxas_report(tmp_path / "kernel.ptx", "sm_90a")

    source = (KERNELS / "unroll_wgmma.rs").read_text()
    with pytest.warns(fk.SlowKernelWarning, match=r"512 bytes in local memory.*`#\[unroll\]`"):
        without = assembled(source.replace("#[unroll]", ""))
    assert ("512 bytes stack frame" in without, "serialized" in without) == (True, True)
    unrolled = assembled(source)
    assert (" 0 bytes stack frame" in unrolled, "serialized" in unrolled) == (True, False)


@pytest.mark.parametrize(
    ("loop", "why"),
    [
        ("for i in 0..n", "its trip count is not a constant"),
        ("for i in 0..1_000_000", "it has 1000000 iterations, and the limit is 1024"),
        ("for i in (0..500).filter(|&i| i != n)", "its iterator has no exact length"),
        ("for j in 0..999 { #[unroll] for i in j..j + 999", "999 iterations would be over"),
        ("while let i @ 1.. = *slot", "goes directly on a `for` loop"),
    ],
)
def test_a_loop_that_cannot_be_unrolled_is_named(loop, why):
    source = f"""use ferrokern_std::prelude::*;
        #[kernel]
        pub fn squares(n: u32, out: Output<u32>) {{
            for (_, slot) in out {{
                #[unroll] {loop} {{ *slot = *slot * *slot + i + n; }} {"}" * loop.count("{")}
            }}
        }}"""
    with pytest.raises(fk.CompileError) as caught:
        fk.load(source=source)
    assert "source.rs:5:" in str(caught.value)
    assert why in str(caught.value)


def test_the_loop_over_an_output_is_refused():
    source = """use ferrokern_std::prelude::*;
        #[kernel] pub fn ones(out: Output<u32>) { #[unroll] for (_, slot) in out { *slot = 1; } }"""
    with pytest.raises(fk.CompileError, match="`Output` cannot be unrolled, so remove the"):
        fk.load(source=source)


def test_misused_attributes_are_explained():
    source = """use ferrokern_std::prelude::*;
        #[allow_unroll(always)] fn helper() {}
        #[kernel(unroll)] pub fn a() {}
        #[kernel(fastmath, block = 32)] pub fn b() {}
        #[kernel(block)] pub fn c() {}"""
    with pytest.raises(fk.CompileError) as caught:
        fk.load(source=source)
    for phrase in [
        "`#[allow_unroll]` takes no arguments",
        "unknown option `unroll`; expected block,",
        "unknown option `fastmath`; expected block,",
        "`block` needs `=` and a value",
    ]:
        assert phrase in str(caught.value)


def test_a_loop_that_is_too_long_to_unroll_has_a_plain_counter():
    source = """use ferrokern_std::prelude::*;
        #[kernel] pub fn sum_of_tangents(starts: &[f64], out: Output<f64>) {
            for (i, slot) in out {
                let (mut x, mut sum) = (starts[i], 0.0);
                for _ in 0..32 {
                    sum += x.tan();
                    x += 0.25;
                }
                *slot = sum;
            }
        }"""
    ptx = fk.load(source=source).sum_of_tangents.ptx
    [counter] = set(re.findall(r"setp\.\w+\.[bsu]32\s+%p\d+, (%r\d+), 32;", ptx))
    assert re.search(rf"add\.s32\s+{counter}, %r\d+, 1;", ptx)
