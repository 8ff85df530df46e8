"""Attention with a sliding window, soft-capping, or sequences of different lengths.

Each is an edit of a few lines to attention.rs. This module makes the edits that a call needs, and
compiles the result. Run it to see them as diffs.
"""

import difflib
import functools
import re
from pathlib import Path

import torch

import ferrokern as fk

BASE = Path(__file__).with_name("attention.rs").read_text(encoding="utf-8")

# Each edit replaces a piece of the kernel, for which `@` stands in the new text. Its name is that
# of the parameter that it adds.
EDITS = {
    "window": {
        "    causal: bool,\n": "@    window: usize,\n",
        "if causal { keys.min(row + query + 1) } else { keys };\n": """\
keys.min(row + query + if causal { 1 } else { window });
        let first_seen = |query: usize| (row + query + 1).saturating_sub(window);
""",
        "            if key + N <= seen(0) {\n": """\
            let start = |query: usize| first_seen(query) as i32 - key as i32;
            let scores = if start(M - 1) <= 0 { scores } else {
                let starts = Matrix::<_, M, 1>::from_fn(|[query, _]| start(query));
                let all = scores.indexed().zip(&starts);
                all.map(|(([_, at], x), start)| if at as i32 >= start { x } else { -f32::INFINITY })
            };
@""",
        "let mut key = 0;": "let mut key = first_seen(0) / N * N;",
    },
    "cap": {
        "    causal: bool,\n": "@    cap: f32,\n",
        "    let scale = scale * LOG2_E;\n": """\
    let (slope, scale) = (2.0 * LOG2_E * scale / cap, 2.0 * LOG2_E * cap);
""",
        "        let mask = |scores: Matrix<f32, M, N>, key: usize| {\n": """\
@            // `tanh(x)` is `1 - 2 / (exp(2x) + 1)`, and softmax ignores the one. This is more
            // accurate than `fast_tanh`, whose error the cap would magnify.
            let scores = scores.map(|x| (-1f32).fast_div((x * slope).fast_exp2() + 1.0));
""",
    },
    "lengths": {
        "    causal: bool,\n": "@    lengths: &[i32],\n",
        "        let [batch, head, row, _] = out.origin();\n": """\
@        let length = lengths[batch] as usize;
        assert!(length <= keys, "a length is negative, or more than the keys");
        if row >= length {
            out.store(&Matrix::splat(T::narrow(0.0)));
            continue;
        }
        // Even a weight of zero would spread a NaN in the padding. So where the steps reach the end
        // of the sequence, they are shifted to stop there. The first then starts with zeros.
        let is_far = causal && row + M + N <= length;
        let shift = if is_far { 0 } else { length.next_multiple_of(N) - length };
        let (row, keys) = (row + shift, length + shift);
""",
        ", key, 0];": ", key.wrapping_sub(shift), 0];",
        "            if key + N <= seen(0) {\n": """\
            let scores = if key >= shift { scores } else {
                scores.indexed().map(|([_, at], x)| if at >= shift { x } else { -f32::INFINITY })
            };
@""",
        "        out.store(&sum.narrow());\n": """\
        let sum = sum.indexed().map(|([query, _], x)| if row + query < keys { x } else { 0.0 });
@""",
    },
}
DTYPES = {torch.bfloat16: "bf16", torch.float16: "f16"}


def edited(*names: str) -> str:
    """The source of attention.rs with these edits."""
    source = BASE
    for name in names:
        for old, new in EDITS[name].items():
            if source.count(old) != 1:
                raise RuntimeError(f"the edit `{name}` needs attention.rs to have {old!r} once")
            source = source.replace(old, new.replace("@", old))
    return source


@functools.cache
def kernel(names: tuple[str, ...], dtype: torch.dtype, width: int) -> fk.Kernel:
    """Compiles one dtype and width, since each combination of edits is a kernel of its own."""
    only = f"T = [{DTYPES[dtype]}], D = [{width}]"
    return fk.load(source=re.sub(r"T = \[.*?\], D = \[.*?\]", only, edited(*names))).attention


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    *,
    causal: bool = False,
    window: int | None = None,
    cap: float | None = None,
    lengths: torch.Tensor | None = None,
) -> torch.Tensor:
    """Attention on (batch, heads, length, d), for float16 or bfloat16, and without gradients.

    - With a `window`, query `i` sees key `j` only if `abs(i - j) < window`.
    - With a `cap`, each scaled score `x` becomes `cap * tanh(x / cap)`.
    - With int32 `lengths`, the queries and keys of sequence `i` from `lengths[i]` on are padding.
      They may hold anything. A length that is out of range raises `fk.KernelPanic`.

    A query that sees no key, or is padding, gives zeros. `k` and `v` may have fewer heads than `q`.
    """
    are_alike = q.ndim == k.ndim == v.ndim == 4 and q.shape[::3] == k.shape[::3]
    if not are_alike or k.shape[:3] != v.shape[:3] or not k.shape[1] or q.shape[1] % k.shape[1]:
        shapes = ", ".join(str(tuple(it.shape)) for it in (q, k, v))
        raise ValueError(
            "the shapes must be (batch, n * heads, queries, d), (batch, heads, keys, d) and "
            f"(batch, heads, keys, e), but they are {shapes}"
        )
    if (features := max(q.shape[3], v.shape[3])) > 128:
        raise ValueError(f"a head can have at most 128 features, but it has {features}")
    if q.dtype not in DTYPES:
        raise TypeError(f"the dtype must be float16 or bfloat16, but it is {q.dtype}")
    options: dict[str, object] = {}
    if window is not None:
        if window < 1:
            raise ValueError(f"the window must be at least 1, but it is {window}")
        options["window"] = min(window, max(q.shape[2], k.shape[2], 1))
    if cap is not None:
        # A score's error is about 2^-22 of the cap.
        if not 1e-3 <= cap <= 1e3:
            raise ValueError(f"the cap must be from 0.001 to 1000, but it is {cap}")
        options["cap"] = cap
    if lengths is not None:
        if lengths.shape != q.shape[:1]:
            raise ValueError(f"{len(q)} sequences cannot have lengths of {tuple(lengths.shape)}")
        options["lengths"] = lengths.contiguous()

    out = q.new_empty(*q.shape[:3], v.shape[3])
    no_logs = q.new_empty(0, 0, 0, 0, dtype=torch.float32)
    launch = kernel(tuple(options), q.dtype, 64 if features <= 64 else 128)
    launch(q, k, v, max(q.shape[3], 1) ** -0.5, causal, out=out, log_totals=no_logs, **options)
    return out


def main() -> None:
    for name in EDITS:
        lines = BASE.splitlines(), edited(name).splitlines()
        print(*difflib.unified_diff(*lines, "attention.rs", name, n=1, lineterm=""), "", sep="\n")

    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 1, 300, 64).bfloat16()
    lengths = torch.tensor([300, 170], dtype=torch.int32)
    found = attention(q, k, v, causal=True, window=100, cap=2.0, lengths=lengths)
    scores = 2 * torch.tanh(q.double() @ k.double().mT / 8 / 2)
    is_seen = torch.ones(300, 300, dtype=torch.bool).tril().triu(-99)
    exact = scores.where(is_seen, -torch.inf).softmax(3) @ v.double()
    exact[1, :, 170:] = 0
    torch.testing.assert_close(found.double(), exact, rtol=2**-7, atol=2**-7)
    print(f"attention with all three edits matches float64 on {found.device}")


if __name__ == "__main__":
    # A kernel runs where its tensors are, and PyTorch has no device `sim`.
    with torch.device(fk.default_device().replace("sim", "cpu")):
        main()
