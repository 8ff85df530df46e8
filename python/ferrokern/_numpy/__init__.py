"""NumPy's own functions on an `fk.Array`. Dask operates on its chunks through them.

A function that ferrokern implements runs on the array's device. The rest run on a host copy.
"""

from ferrokern._numpy.functions import apply_function
from ferrokern._numpy.ufuncs import apply_ufunc

__all__ = ["apply_function", "apply_ufunc"]
