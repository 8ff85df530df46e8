"""A linear layer with 4-bit weights and bfloat16 inputs, on tensor cores."""

from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F

import ferrokern as fk

kernels = fk.load(Path(__file__).with_suffix(".rs"))


class Packed(NamedTuple):
    """The weights of a layer, as the kernel reads them."""

    words: torch.Tensor  # The codes, with eight in each int32.
    groups: torch.Tensor  # For each group and output, a scale and a zero in one int32.
    inputs: int
    group_size: int


def quantize(w: torch.Tensor, group_size: int = 128) -> tuple[torch.Tensor, torch.Tensor]:
    """Rounds the weights (n, k) to codes from 0 to 15, so that `w ≈ (code - 8) * scale + zero`.

    Each `group_size` weights of a row share a scale and a zero. Those are returned as bfloat16 of
    the shape (groups, n, 2), as PyTorch's `_weight_int4pack_mm` takes them.
    """
    if w.ndim != 2 or not w.shape[1]:
        raise ValueError(f"the weights must be a matrix with columns, not {tuple(w.shape)}")
    codes, scales_and_zeros = [], []
    for group in w.float().split(group_size, 1):
        low, high = group.aminmax(dim=1, keepdim=True)
        scale = ((high - low) / 15).clamp(min=1e-30).bfloat16()
        zero = (low + 8 * scale.float()).bfloat16()
        codes.append(((group - zero) / scale + 8).round().clamp(0, 15).to(torch.uint8))
        scales_and_zeros.append(torch.cat([scale, zero], 1))
    return torch.cat(codes, 1), torch.stack(scales_and_zeros)


def pack(codes: torch.Tensor, scales_and_zeros: torch.Tensor, group_size: int = 128) -> Packed:
    """Packs what `quantize` gives for `int4_linear`."""
    if codes.ndim != 2 or codes.is_floating_point() or ((codes < 0) | (codes > 15)).any():
        raise ValueError("the codes must be a matrix of integers from 0 to 15")
    if group_size < 32 or group_size.bit_count() != 1:
        raise ValueError(
            f"the group size must be a power of two from 32 on, but it is {group_size}"
        )
    (outputs, inputs), found = codes.shape, (scales_and_zeros.dtype, tuple(scales_and_zeros.shape))
    if found != (wanted := (torch.bfloat16, (-(-inputs // group_size), outputs, 2))):
        raise ValueError(f"the scales and zeros must be {wanted}, but they are {found}")
    codes = F.pad(codes, (0, -inputs % 128, 0, -outputs % 8)).int()
    # The last axes are eight outputs, four chunks, the words of a chunk, and the codes of a word.
    codes = codes.unflatten(1, (-1, 4, 4, 8)).unflatten(0, (-1, 8)).transpose(1, 2)
    shifts = torch.tensor([0, 16, 4, 20, 8, 24, 12, 28]).to(codes)
    words = (codes << shifts).sum(-1, dtype=torch.int32).flatten(1, 3).contiguous()
    scales, zeros = scales_and_zeros.view(torch.int16).int().unbind(2)
    return Packed(words, (scales & 0xFFFF | zeros << 16).contiguous(), inputs, group_size)


def int4_linear(x: torch.Tensor, w: Packed) -> torch.Tensor:
    """`F.linear(x, w)` for bfloat16. As in PyTorch, each weight is first rounded to bfloat16.

    It takes any number of rows, but is made for up to 16: it unpacks the weights for each 16.
    """
    if x.shape[-1:] != (w.inputs,):
        raise ValueError(f"the shape must be (..., {w.inputs}), but it is {tuple(x.shape)}")
    rows, outputs = x.shape[:-1].numel(), w.groups.shape[1]
    out, chunks = x.new_empty(rows, outputs), -(-w.inputs // 32)
    padded = (F.pad(x, (0, -w.inputs % 32)) if w.inputs % 32 else x).reshape(rows, chunks, 32)
    group_shift = (w.group_size // 32).bit_length() - 1
    m, n = (8, 16) if rows <= 8 else (16, 32)
    kernels.int4_linear(padded.contiguous(), w.words, w.groups, group_shift, out, M=m, N=n)
    return out.view(*x.shape[:-1], outputs)


def main() -> None:
    torch.manual_seed(0)
    x, w = torch.randn(3, 1024).bfloat16(), torch.randn(200, 1024) / 32
    codes, scales_and_zeros = quantize(w)
    found = int4_linear(x, pack(codes, scales_and_zeros)).double()
    scales, zeros = scales_and_zeros.double().repeat_interleave(128, 0).permute(2, 1, 0)
    exact = F.linear(x.double(), (codes.double() - 8) * scales + zeros)
    torch.testing.assert_close(found, exact, rtol=2**-7, atol=2**-7)
    print(f"a linear layer with int4 weights matches float64 on {found.device}")


if __name__ == "__main__":
    # A kernel runs where its tensors are, and PyTorch has no device `sim`.
    with torch.device(fk.default_device().replace("sim", "cpu")):
        main()
