"""Arithmetic in a kernel gives the same bits on `cuda` as on `cpu`."""

import itertools
import operator
import re

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, launched_ptx

SOURCE = KERNELS / "differential.rs"
INTEGERS = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64, 128)]
FLOATS = ["f32", "f64"]
PACKED = {"i8": np.int8, "i16": np.int16, "u8": np.uint8, "u16": np.uint16}


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


def expressions(name):
    """What the kernel for this type computes, in order."""
    lists = dict(re.findall(r"next: // (\w+)\n(.*?)\n *\}\n", SOURCE.read_text(), re.DOTALL))
    own = {"i": "integers casts signed", "u": "integers casts unsigned", "f": "floats casts"}
    text = "".join(lists[key] for key in own[name[0]].split())
    return [expression.strip() for expression in text.replace("$", "").split(";")[:-1]]


def edges(name):
    """Bit patterns at which some method or cast changes its behaviour."""
    bits = int(name[1:])
    if name in INTEGERS:
        powers = [1 << n for n in (3, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 127) if n < bits]
        near = [value + step for value in [1, 10, bits, *powers] for step in (-1, 0, 1)]
        # Converting these to `f32` through `f64` would round twice.
        near += [(1 << n) + (1 << n - 24) + 1 for n in (62, 126) if n < bits]
        return sorted({sign * value % (1 << bits) for value in near for sign in (1, -1)})
    dtype = np.dtype(f"f{bits // 8}")
    limits = np.finfo(dtype)
    values = [0, 0.1, 1.5, 2.5, 3, limits.max, limits.smallest_subnormal, np.inf, np.nan]
    borders = np.array([limits.tiny, *(2.0**n for n in (-1, 0, 7, 8, 15, 16, 23, 31, 32))], dtype)
    borders = np.append(borders, np.array([2.0**n for n in (52, 63, 64, 127)], dtype))
    values = np.concatenate([np.array(values, dtype), borders, np.nextafter(borders, 0)])
    return np.concatenate([values, -values]).view(f"u{bits // 8}").tolist()


def operands(name, random_count=2000):
    """Triples of bit patterns: every pair of edges, and then random ones of every magnitude."""
    bits, special, random = int(name[1:]), edges(name), np.random.default_rng(0)

    def anything():
        pattern = int.from_bytes(random.bytes(bits // 8))
        if random.random() < 0.5:
            return pattern
        if name in FLOATS:
            value = np.array(random.normal() * 10.0 ** random.integers(-1, 6), f"f{bits // 8}")
            return value.view(f"u{bits // 8}").item()
        return (pattern - (1 << bits - 1) >> int(random.integers(bits))) % (1 << bits)

    pairs = list(itertools.product(special, special))
    thirds = random.integers(len(special), size=len(pairs))
    triples = [(a, b, special[third]) for (a, b), third in zip(pairs, thirds, strict=True)]
    return triples + [(anything(), anything(), anything()) for _ in range(random_count)]


def observations(kernels, name, triples, device):
    data = b"".join(value.to_bytes(16, "little") for triple in triples for value in triple)
    out = np.zeros((len(triples), 200, 3), np.uint64)
    kernel = getattr(kernels, f"of_{name}")
    kernel(np.frombuffer(data, np.uint8).reshape(-1, 3, 16), out, device=device)
    return out


def packed_results(kernels, name, device):
    dtype, triples = PACKED[name], np.array(operands(name), np.uint16)
    # Each pair comes in every lane.
    x, y = (np.stack([np.roll(triples[:, k], n) for n in range(16)], 1) for k in (0, 1))
    x, y = x.astype(dtype), y.astype(dtype)
    out, widened = np.zeros((len(x), 12, 16), dtype), np.zeros((len(x), 12), np.int32)
    getattr(kernels, f"packed_{name}")(x, y, out, widened, device=device)
    return x, y, out, widened


@pytest.mark.gpu
@pytest.mark.parametrize("name", INTEGERS + FLOATS)
def test_every_method_and_cast_agrees_with_the_cpu(kernels, name):
    triples = operands(name)
    found, expected = (observations(kernels, name, triples, device) for device in ("cuda", "cpu"))
    differences = []
    for column, expression in enumerate(expressions(name)):
        rows = np.flatnonzero((found[:, column] != expected[:, column]).any(axis=1))
        differences += [
            f"`{expression}` in {rows.size} cases, such as a, b, c = {list(map(hex, triples[row]))}"
            f": {found[row, column].tolist()}, not {expected[row, column].tolist()}"
            for row in rows[:1]
        ]
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("name", INTEGERS)
def test_the_cpu_is_a_true_reference(kernels, name):
    bits, triples = int(name[1:]), operands(name, random_count=50)[::7]
    least = -(1 << bits - 1) if name[0] == "i" else 0

    def wrapped(value):
        return (value - least) % (1 << bits) + least

    def saturated(value):
        return min(max(value, least), least + (1 << bits) - 1)

    out, columns = observations(kernels, name, triples, "cpu"), expressions(name)
    assert out[:, len(columns) - 1].any()
    assert not out[:, len(columns) :].any()
    for kind, limit in ("wrapping", wrapped), ("saturating", saturated):
        for method in operator.add, operator.sub, operator.mul:
            exact = [limit(method(wrapped(a), wrapped(b))) % (1 << 64) for a, b, _ in triples]
            assert out[:, columns.index(f"a.{kind}_{method.__name__}(b)"), 0].tolist() == exact


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", PACKED)
def test_packed_integers(kernels, name, device):
    x, y, out, widened = packed_results(kernels, name, device)
    a, b, limits = x.astype(np.int64), y.astype(np.int64), np.iinfo(x.dtype)
    exact = [a + b, a - b, a * b, np.minimum(a, b), np.maximum(a, b)]
    exact += [np.clip(value, limits.min, limits.max) for value in (a + b, a - b)]
    exact += [abs(a - b), abs(a), -a, a >> 3, np.where(a < b, ~a, b)]
    expected = np.stack(exact, axis=1).astype(x.dtype)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(widened, expected[..., :2].sum(axis=-1, dtype=np.int32))


def test_no_instruction_is_left_that_ptxas_compiles_wrongly(kernels):
    opcodes = set(re.findall(r"\n\t((?:neg|sub|abs)\.[su]\d\w*)", launched_ptx(kernels)))
    assert "sub.u16" in opcodes
    assert not opcodes & {"neg.s16", "sub.s16", "abs.s16", "abs.s32", "abs.s64"}


# As it was built before the link step avoided these instructions.
STORED_PTX = """\
// ferrokern-ptx 1
// kernel negate
// name negate
// parameter x value 2 2 i16
// parameter out pointer_mut 4 4 i32
// end
.version 8.0
.target sm_75
.address_size 64
.visible .entry negate(.param .u16 x, .param .u64 out)
{
\t.reg .b16 \t%rs<3>;
\t.reg .b32 \t%r<2>;
\t.reg .b64 \t%rd<2>;
\tld.param.b16 \t%rs1, [x];
\tld.param.b64 \t%rd1, [out];
\tneg.s16 \t%rs2, %rs1;
\tcvt.s32.s16 \t%r1, %rs2;
\tst.b32 \t[%rd1], %r1;
\tret;
}
"""


@pytest.mark.gpu
def test_stored_ptx_is_mended_when_it_is_loaded(tmp_path):
    path, out = tmp_path / "negate.ptx", np.zeros(1, np.int32)
    path.write_text(STORED_PTX)
    fk.load(path).negate(-32768, out, grid=1, block=1, device="cuda")
    assert out.item() == -32768
