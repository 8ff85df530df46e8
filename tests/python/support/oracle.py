"""What each operation must give: NumPy's result, with the tolerances of docs/numerics.md."""

import ml_dtypes
import numpy as np

from support.compare import assert_same, assert_within, widened
from support.dtypes import BOOL, is_float

TRANSCENDENTAL = ["exp", "log", "tanh"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
# The functions with a kernel for each layout. The tests of the standard take all functions.
BINARY = ["add", "subtract", "multiply", "maximum", "minimum", "divide", *COMPARISONS]
UNARY = ["negative", "abs", "square", "sqrt", *TRANSCENDENTAL, "isnan"]
MASKS = [*COMPARISONS, "isnan"]
SEARCHES = ["argmin", "argmax"]
REDUCTIONS = ["sum", "mean", "min", "max", *SEARCHES]


def is_defined(name, *dtypes):
    return name not in ("subtract", "negative") or any(dtype != BOOL for dtype in dtypes)


def promoted(a, b):
    # `np.result_type` refuses most pairs with bfloat16, and `np.matmul` widens it to float32.
    return np.add(np.zeros(1, a), np.zeros(1, b)).dtype


def _limits(dtype):
    """`eps`, `u`, and the size below which a result has underflowed."""
    info = ml_dtypes.finfo(dtype)
    return float(info.eps), 2.0 ** (-53 if dtype == np.float64 else -24), float(info.tiny)


@np.errstate(all="ignore")
def check_elementwise(name, actual, *operands):
    __tracebackhide__ = True
    function = getattr(np, name)
    expected = function(*operands)
    if name not in TRANSCENDENTAL:
        assert_same(actual, expected, signed_zeros=name not in ("maximum", "minimum"))
        return
    exact = function(widened(operands[0].astype(expected.dtype)))
    eps, _, tiny = _limits(expected.dtype)
    assert_within(actual, exact, expected.dtype, 3 * eps * np.maximum(np.abs(exact), tiny))


@np.errstate(all="ignore")
def check_reduction(name, actual, x, axis=None, keepdims=False):
    __tracebackhide__ = True
    where = {"axis": axis, "keepdims": keepdims}
    if name != "mean" and not is_float(x.dtype):
        assert_same(actual, getattr(np, name)(x, **where))
    elif name in SEARCHES:
        assert_same(actual, getattr(np, name)(x.astype(np.float64), **where))
    elif name in ("min", "max"):
        expected = getattr(np, name)(x.astype(np.float64), **where)
        assert_same(actual, np.asarray(expected).astype(x.dtype), signed_zeros=False)
    else:
        dtype = x.dtype if is_float(x.dtype) else np.dtype(np.float64)
        wide, (eps, u, tiny) = widened(x), _limits(dtype)
        exact, size = wide.sum(**where), np.abs(wide).sum(**where)
        count = x.size // max(exact.size, 1)
        bound = count * u * size if dtype == np.float64 else eps * np.abs(exact) + 32 * u * size
        divisor = np.longdouble(count if name == "mean" else 1)
        assert_within(actual, exact / divisor, dtype, bound / divisor + eps * tiny)


@np.errstate(all="ignore")
def check_matmul(actual, a, b):
    __tracebackhide__ = True
    dtype = promoted(a.dtype, b.dtype)
    a, b = a.astype(dtype), b.astype(dtype)
    if not is_float(dtype):
        assert_same(actual, a @ b)
        return
    a, b, (eps, u, tiny) = widened(a), widened(b), _limits(dtype)
    exact, size = a @ b, np.abs(a) @ np.abs(b)
    bound = eps * np.maximum(np.abs(exact), tiny) + 2 * a.shape[-1] * u * size
    assert_within(actual, exact, dtype, bound)


def exact_product(a, b):
    """`a @ b` for `small_integers`, which float32 multiplies quickly and without rounding."""
    if a.dtype.kind == "u":
        signed = f"i{a.itemsize}"
        return exact_product(a.view(signed), b.view(signed)).view(a.dtype)
    product = np.asarray(a.astype(np.float32) @ b.astype(np.float32))
    return (product if is_float(a.dtype) else product.astype(np.int64)).astype(a.dtype)


@np.errstate(all="ignore")
def converted(values, dtype):
    """`astype`, with a rule for the floats that NumPy leaves undefined as integers."""
    if not is_float(values.dtype) or is_float(dtype) or dtype == BOOL:
        return values.astype(dtype)
    highest = 2**64 - 1 if dtype.kind == "u" else 2**63 - 1
    floats = values.astype(np.float64).ravel().tolist()
    whole = [0 if np.isnan(value) else int(min(max(value, -(2**63)), highest)) for value in floats]
    return np.array([n % 2**64 for n in whole], np.uint64).astype(dtype).reshape(values.shape)
