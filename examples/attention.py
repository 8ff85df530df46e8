"""Flash attention in safe Rust, on tensor cores."""

from pathlib import Path

import torch
import torch.nn.functional as F

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


def attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, causal: bool = False
) -> torch.Tensor:
    """`F.scaled_dot_product_attention` on (batch, heads, length, d), for float16 or bfloat16."""
    are_alike = q.ndim == k.ndim == v.ndim == 4 and q.shape[:2] == k.shape[:2]
    if not are_alike or q.shape[3] != k.shape[3] or k.shape[:3] != v.shape[:3]:
        shapes = ", ".join(str(tuple(it.shape)) for it in (q, k, v))
        raise ValueError(
            "the shapes must be (batch, heads, queries, d), (batch, heads, keys, d) and "
            f"(batch, heads, keys, e), but they are {shapes}"
        )
    features = max(q.shape[3], v.shape[3])
    if features > 128:
        raise ValueError(f"a head can have at most 128 features, but it has {features}")
    out = q.new_empty(*q.shape[:3], v.shape[3])
    # A load fills the missing features with zeros.
    scale, width = max(q.shape[3], 1) ** -0.5, 64 if features <= 64 else 128
    kernels.attention(q, k, v, scale, causal, out, D=width)
    return out


def main() -> None:
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 1, 2, 200, 64).bfloat16()
    exact = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    found = attention(q, k, v, causal=True).double()
    torch.testing.assert_close(found, exact, rtol=2**-7, atol=2**-7)
    print(f"causal attention matches float64 on {fk.default_device()}")


if __name__ == "__main__":
    main()
