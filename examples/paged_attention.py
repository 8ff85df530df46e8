"""Decoding over a paged KV cache, as a server of language models does it."""

from pathlib import Path

import torch
import torch.nn.functional as F

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))

# The keys are split until there are so many work tiles, which is two for each multiprocessor.
WORK_TILES = 256
# A split with fewer keys would cost more to start and to merge than it saves.
LEAST_KEYS = 512


def paged_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, table: torch.Tensor, lengths: torch.Tensor
) -> torch.Tensor:
    """Attention for one query of each sequence, in float16 or bfloat16.

    `q` is (batch, heads, d). The caches `k` and `v` are (pages, key heads, page size, d); pass one
    that is stored as (pages, page size, key heads, d) as `k.transpose(1, 2)`, which copies nothing.
    Sequence `i` has `lengths[i]` keys, in the pages that `table[i]` starts with. Both are int32.

    What lies beyond a length, in the table or in a page, has no effect. A sequence without keys
    gives zeros. A page or a length that is out of range raises `fk.KernelPanic`.
    """
    are_alike = (q.ndim, k.ndim, table.ndim) == (3, 4, 2) and k.shape == v.shape
    if (
        not are_alike
        or q.shape[2] != k.shape[3]
        or not lengths.shape == q.shape[:1] == table.shape[:1]
    ):
        shapes = ", ".join(str(tuple(it.shape)) for it in (q, k, v, table, lengths))
        raise ValueError(
            "the shapes must be (batch, heads, d), twice (pages, key heads, page size, d), "
            f"(batch, pages of a sequence) and (batch,), but they are {shapes}"
        )
    (batch, heads, d), (_, key_heads, page_size, _) = q.shape, k.shape
    if not key_heads or heads % key_heads:
        raise ValueError(f"{heads} query heads cannot share {key_heads} key heads evenly")
    if page_size < 16 or page_size.bit_count() != 1:
        raise ValueError(f"the page size must be a power of two from 16 on, but it is {page_size}")
    if d > 128:
        raise ValueError(f"a head can have at most 128 features, but it has {d}")

    # The lengths stay on the GPU, so the split depends on the most keys that the table allows.
    most_keys = table.shape[1] * page_size
    splits = max(1, min(WORK_TILES // max(batch * key_heads, 1), most_keys // LEAST_KEYS))
    q = q.unflatten(1, (key_heads, heads // key_heads))
    sums = q.new_empty(splits, *q.shape, dtype=torch.float32)
    softmax = sums.new_empty(*sums.shape[:4], 1, 2)
    scale, width = max(d, 1) ** -0.5, 64 if d <= 64 else 128
    table, lengths = table.contiguous(), lengths.contiguous()
    kernels.attend(q, k, v, table, lengths, scale, sums, softmax, D=width, FEW=q.shape[2] <= 8)
    out = q.new_empty(batch, heads, d)
    kernels.combine(sums, softmax.view(-1, 2), [splits, d, len(k), page_size], table, lengths, out)
    return out


def main() -> None:
    torch.manual_seed(0)
    q, (k, v) = torch.randn(3, 8, 64).bfloat16(), torch.randn(2, 210, 2, 16, 64).bfloat16()
    table = torch.randperm(210, dtype=torch.int32).view(3, 70)
    lengths = torch.tensor([1100, 5, 333], dtype=torch.int32)
    found = paged_attention(q, k, v, table, lengths).double()
    for i, (pages, length) in enumerate(zip(table, lengths, strict=True)):
        keys, values = (
            it[pages].transpose(0, 1).flatten(1, 2)[:, :length].double() for it in (k, v)
        )
        exact = F.scaled_dot_product_attention(
            q[i, :, None].double(), keys, values, enable_gqa=True
        )
        torch.testing.assert_close(found[i], exact[:, 0], rtol=2**-7, atol=2**-7)
    print(f"decoding over a paged cache matches float64 on {found.device}")


if __name__ == "__main__":
    # A kernel runs where its tensors are, and PyTorch has no device `sim`.
    with torch.device(fk.default_device().replace("sim", "cpu")):
        main()
