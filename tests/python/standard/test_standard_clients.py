"""SciPy, scikit-learn and Dask on our arrays, unchanged and with nothing going through the host."""

import numpy as np
import pytest

import ferrokern as fk
from ferrokern import _native
from support.compare import full_name

VALUES = np.random.default_rng(0).normal(3, 2, (40, 5))


def check_on_device(device, call, dtype):
    values = VALUES.astype(dtype)
    x, before = fk.asarray(values, device=device), _native.traffic(device)[1]
    result = call(x)
    # A client may read a few single numbers, as to check for NaN.
    assert _native.traffic(device)[1] - before < values.nbytes // 8
    assert (type(result), result.device) == (fk.Array, full_name(device))
    tolerance = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(result.numpy(), call(values), tolerance, tolerance, strict=True)


@pytest.mark.environment(SCIPY_ARRAY_API="1", PYTHONWARNINGS="error::UserWarning")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_scipy(device, dtype):
    from scipy import special, stats

    check_on_device(device, lambda x: stats.zscore(x, ddof=1), dtype)
    check_on_device(device, lambda x: special.softmax(x, axis=1), dtype)


@pytest.mark.environment(SCIPY_ARRAY_API="1", PYTHONWARNINGS="error::UserWarning")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_scikit_learn(device, dtype):
    from sklearn import config_context, preprocessing
    from sklearn.metrics import pairwise

    with config_context(array_api_dispatch=True):
        check_on_device(device, lambda x: preprocessing.StandardScaler().fit_transform(x), dtype)
        check_on_device(device, lambda x: pairwise.rbf_kernel(x, x[:7]), dtype)
        check_on_device(device, pairwise.rbf_kernel, dtype)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x**2,
        lambda x: x > 3,
        lambda x: x.std(axis=0),
        lambda x: x[x[:, 0] > 3],
        lambda x: x[x > 3].mean(),
    ],
)
def test_dask(device, call):
    da = pytest.importorskip("dask.array")

    def in_chunks(x):
        return call(da.from_array(x, chunks=(16, 3), asarray=False, name=False)).compute(
            scheduler="sync"
        )

    check_on_device(device, in_chunks, "float64")
