"""Writes src/float/tables.rs, the constants and minimax polynomials of the math functions.

It needs NumPy and mpmath, and takes some seconds. Run `cargo fmt` afterwards.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mpmath import mp
from numpy.polynomial import Chebyshev, Polynomial

Function = Callable[[Any], Any]
mp.prec = 256
BITS = (24, 53)
SHORT = {"TAN": 5, "EXP_M1": 4}  # See `minimax`.
text = "//! Constants and polynomials. `fit.py` writes this file, so make changes there.\n"
text += "#![allow(clippy::approx_constant)]\n\nuse super::real::Table;\n"


def rounded(value: Any, bits: int, rounding: str = "n") -> Any:
    return mp.fadd(value, 0, prec=bits, rounding=rounding)


def write(name: str, doc: str, single: Sequence[Any], double: Sequence[Any] = ()) -> None:
    global text
    singles = ", ".join(str(np.float32(float(value))) for value in single)
    doubles = ", ".join(repr(float(value)) for value in double)
    text += f"\n/// {doc}\npub const {name}: Table = "
    text += f"Table {{ single: &[{singles}], double: &[{doubles}] }};\n"


def constant(name: str, doc: str, value: Any, count: int = 2, rounding: str = "n") -> None:
    """Splits `value` into floats that add up to it."""
    both: list[list[Any]] = [[], []]
    for parts, bits in zip(both, BITS, strict=True):
        for _ in range(count):
            parts.append(rounded(value - sum(parts), bits, rounding))
    write(name, doc, *both)


def product(name: str, doc: str, value: Any) -> None:
    """Finds two floats whose exact product is much nearer to `value` than any one float is."""
    both = []
    for bits in BITS:
        firsts = [1 + mp.ldexp(k, -10) for k in range(1024)]
        pairs = [(first, rounded(value / first, bits)) for first in firsts]
        both.append(min(pairs, key=lambda pair: abs(pair[0] * pair[1] - value)))
    write(name, doc, *both)


def minimax(
    f: Function, weight: Function, ends: Any, count: int, bits: int, short: int
) -> list[Any]:
    """Minimises the largest `weight * (f - polynomial)`, by Lawson's reweighted least squares.

    Each step solves in float64 for a correction to the exact residual. After the first few, each
    also rounds one coefficient, so that the higher ones make up for its rounding error.

    Before that, the `short` highest ones are cut to 21 bits, and the lower ones make up for it.
    Such a double fits inside a GPU's instruction. Any other takes two more instructions to set up.
    """
    grid = np.mean(ends) + np.ptp(ends) / 2 * np.cos(np.pi * (np.arange(400) + 0.5) / 400)
    points = [(x, f(x), weight(x)) for x in map(mp.mpf, grid)]
    weights = np.array([float(w) for _, _, w in points])
    terms = [mp.zero] * count

    def residual() -> Any:
        return np.array([float(w * (y - mp.polyval(terms[::-1], x))) for x, y, w in points])

    def improve(fixed: int, end: int) -> None:
        """Changes only the coefficients from `fixed` up to `end`."""
        basis = [Chebyshev.basis(i, ends)(grid) for i in range(end - fixed)]
        q, r = np.linalg.qr(np.transpose(basis * weights * grid**fixed))
        errors, emphasis = residual(), np.ones(grid.size)
        for _ in range(40):
            best = np.linalg.lstsq(q * emphasis[:, None], errors * emphasis)[0]
            emphasis *= np.sqrt(abs(errors - q @ best) + 1e-300)
            emphasis = emphasis / emphasis.max() + 1e-6
        correction = Chebyshev(np.linalg.solve(r, best), ends).convert(kind=Polynomial)
        for i, change in enumerate(correction.coef, fixed):
            terms[i] += change

    for _ in range(5):
        improve(0, count)
    for i in reversed(range(count - short, count)):
        terms[i] = rounded(terms[i], 21)
        improve(0, i)
    for i in range(count - short):
        improve(i, count - short)
        terms[i] = rounded(terms[i], bits)
    print(f"{abs(residual()).max() * 2**bits:8.3f} x 2^-{bits}", end="")
    return terms


def fit(
    name: str, doc: str, f: Function, weight: Function, *cases: tuple[float, float, int]
) -> None:
    """Each case has the ends of the interval and the number of terms: for f32, and then for f64."""
    widths = zip(cases, BITS, (0, SHORT.get(name, 0)), strict=False)
    both = [minimax(f, weight, c[:2], c[2], bits, short) for c, bits, short in widths]
    print("", name)
    write(name, doc, *both)


def odd(name: str, formula: str, f: Function, end: float, *counts: int, end_f64: float = 0) -> None:
    """Fits an odd function's series after its first term, for the least relative error."""
    exception = f", or {end_f64} for `f64`" if end_f64 else ""
    fit(
        name,
        f"`({formula} - x) / x³`, in `x²`, for `|x|` up to {end}{exception}.",
        lambda u: (f(u**0.5) - u**0.5) / u**1.5,
        lambda u: u**1.5 / f(u**0.5),
        *((0, e**2, count) for e, count in zip((end, end_f64 or end), counts, strict=True)),
    )


def even(name: str, formula: str, f: Function, end: float, *counts: int) -> None:
    fit(
        name,
        f"`({formula} - 1) / x²`, in `x²`, for `|x|` up to {end}.",
        lambda u: (f(u**0.5) - 1) / u,
        lambda u: u / f(u**0.5),
        *((0, end**2, count) for count in counts),
    )


def logarithm(base: int) -> None:
    fit(
        f"LOG{base}",
        f"`(ln(1 + x) - x) / (x² ln {base})`, for `1 + x` from √½ to √2. Only `f32` uses it.",
        lambda x: (mp.log1p(x) - x) / x**2 / mp.ln(base),
        lambda x: x**2 / abs(mp.log(1 + x, base)),
        (-0.293, 0.4143, 10 if base == 2 else 8),
    )


def erfcx(x: Any) -> Any:
    return mp.erfc(x) * mp.exp(x * x)


def stirling(x: Any) -> Any:
    return mp.loggamma(x) - (x - 0.5) * mp.ln(x) + x - mp.ln(2 * mp.pi) / 2


constant("HALF_PI", "π / 2.", mp.pi / 2)
product("HALF_PI_FACTORS", "Two factors of π / 2, which an FMA does not round.", mp.pi / 2)
constant("QUADRANT", "π / 2, in parts that are all positive.", mp.pi / 2, 3, "d")
constant("LN_2", "ln 2.", mp.ln2)
constant("LOG2_E", "1 / ln 2.", 1 / mp.ln2)
constant("LOG10_E", "1 / ln 10.", 1 / mp.ln10)
constant("LOG10_2", "The logarithm of 2 to base 10.", mp.log10(2))
constant("TWELFTH", "1 / 12.", mp.one / 12)
constant("SQRT_TAU", "√(2π).", mp.sqrt(2 * mp.pi), 1)
constant("LN_SQRT_TAU", "ln √(2π).", mp.ln(2 * mp.pi) / 2, 1)

odd("SIN", "sin x", mp.sin, 0.792, 3, 6)
even("COS", "cos x", mp.cos, 0.792, 4, 7)
odd("TAN", "tan x", mp.tan, 0.792, 6, 14)
odd("SIN_PI", "sin(πx) / π", lambda x: mp.sinpi(x) / mp.pi, 0.5, 4, 8)
odd("ASIN", "asin x", mp.asin, 0.5, 5, 12)
odd("ATAN", "atan x", mp.atan, 1, 8, 20)
odd("SINH", "sinh x", mp.sinh, 0.347, 2, 5)
even("COSH", "cosh x", mp.cosh, 0.347, 3, 5)
odd("TANH", "tanh x", mp.tanh, 0.75, 5, 6, end_f64=0.174)
odd("LN", "2 atanh(x / 2)", lambda x: 2 * mp.atanh(x / 2), 0.402, 3, 7)
logarithm(2)
logarithm(10)
fit(
    "LN_1P",
    "`(ln(1 + x) - x) / x²`, from -¼ to ½. Only `f32` uses it.",
    lambda x: (mp.log1p(x) - x) / x**2,
    lambda x: x**2 / abs(mp.log1p(x)),
    (-0.25, 0.5, 9),
)
fit(
    "LN_PRECISE",
    "`(2 atanh(x / 2) - x - x³ / 12) / x⁵`, in `x²`, for `|x|` up to 0.344.",
    lambda u: (2 * mp.atanh(u**0.5 / 2) - u**0.5 - u**1.5 / 12) / u**2.5,
    lambda u: u**2,
    *[(0, 0.344**2, count) for count in (3, 7)],
)
fit(
    "EXP",
    "`(exp x - 1 - x) / x²`, for `|x|` up to 0.347.",
    lambda x: (mp.expm1(x) - x) / x**2,
    lambda x: x**2 / mp.exp(x),
    *[(-0.347, 0.347, count) for count in (5, 10)],
)
fit(
    "EXP_M1",
    "The same, for the least relative error in `exp x - 1`.",
    lambda x: (mp.expm1(x) - x) / x**2,
    lambda x: x**2 / abs(mp.expm1(x)),
    *[(-0.347, 0.347, count) for count in (6, 11)],
)
fit(
    "EXP2",
    "`(2^x - 1) / x`, for `|x|` up to 0.5.",
    lambda x: (2**x - 1) / x,
    lambda x: abs(x) / 2**x,
    *[(-0.5, 0.5, count) for count in (6, 11)],
)
fit(
    "ERF_NEAR",
    "`erf(x) / x - 1`, in `x²`, for `|x|` up to 1.",
    lambda u: mp.erf(u**0.5) / u**0.5 - 1,
    lambda u: u**0.5 / mp.erf(u**0.5),
    *[(0, 1, count) for count in (7, 12)],
)
fit(
    "ERF_FAR",
    "The fourth root of `erfc(1 + x)`, from 0 to where `erf` rounds to 1.",
    lambda x: mp.erfc(1 + x) ** 0.25,
    lambda x: 4 * mp.erfc(1 + x) ** 0.75,
    (0, 3, 9),
    (0, 5, 20),
)
fit(
    "ERFC",
    "`erfc(x) exp(x²) (x + 3)`, in `1 / (x + 3) - 3 / 16`, from 0 to where `erfc` underflows.",
    lambda t: erfcx(1 / (t + 3 / 16) - 3) / (t + 3 / 16),
    lambda t: (t + 3 / 16) / erfcx(1 / (t + 3 / 16) - 3),
    (1 / 13.25 - 3 / 16, 1 / 3 - 3 / 16, 10),
    (1 / 30.5 - 3 / 16, 1 / 3 - 3 / 16, 23),
)
fit(
    "INVERSE_GAMMA",
    "`(1 / Γ(1 + x) - 1) / x`, for `|x|` up to 0.5.",
    lambda x: (mp.rgamma(1 + x) - 1) / x,
    lambda x: abs(x) * mp.gamma(1 + x),
    *[(-0.5, 0.5, count) for count in (8, 15)],
)
fit(
    "LN_GAMMA",
    "`ln Γ(2 + x) / x`, from -0.625 to 0.375.",
    lambda x: mp.loggamma(2 + x) / x,
    lambda x: x / mp.loggamma(2 + x),
    *[(-0.625, 0.375, count) for count in (9, 20)],
)
fit(
    "STIRLING",
    "`x (ln Γ(x) - (x - ½) ln x + x - ln √(2π))`, in `1 / x²`, for `x` from 3 on.",
    lambda u: stirling(u**-0.5) / u**0.5,
    lambda u: u**0.5,
    *[(0, 1 / 9, count) for count in (3, 11)],
)

with mp.workprec(1400):
    words = [int(mp.ldexp(1 / (2 * mp.pi), 64 * i)) % 2**64 for i in range(20)]
text += "\n/// The bits of 1 / 2π. The binary point follows the first word.\n"
text += f"pub static TURNS_PER_RADIAN: [u64; 20] = [{', '.join(f'{w:#018x}' for w in words)}];\n"
(Path(__file__).parent / "src/float/tables.rs").write_text(text)
