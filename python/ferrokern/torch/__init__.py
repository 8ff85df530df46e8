"""ferrokern's kernels, and your own, as PyTorch operators.

They work under autograd, autocast, `torch.compile` and CUDA graph capture.
"""

from ferrokern._extras import require

require("torch", extra="torch", feature="ferrokern.torch")

from ferrokern.torch._builtins import add, matmul, sum  # noqa: E402
from ferrokern.torch._linear import Linear  # noqa: E402
from ferrokern.torch._user import op  # noqa: E402

__all__ = ["Linear", "add", "matmul", "op", "sum"]
