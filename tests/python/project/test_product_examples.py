"""The examples on tensor cores, against float64, in every form and with every candidate."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ferrokern as fk
import ferrokern.jax
from benches.examples.job import functions_of
from support.examples import EXAMPLES
from support.jax_arrays import put
from support.kernels import every_form
from support.products import assert_near, normal

each_dtype = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


def assert_linear(found, x, w, bias):
    sums = F.linear(x.double(), w.double(), bias.double())
    # A GPU's `tanh` has 11 correct bits.
    assert_near(found, F.gelu(sums, approximate="tanh"), sums.abs() * 2**-12 + 1e-4)


def assert_attention(found, q, k, v, causal):
    attend = functools.partial(F.scaled_dot_product_attention, q.double(), k.double())
    exact, spread = attend(v.double(), is_causal=causal), attend(v.double().abs(), is_causal=causal)
    # The weights are rounded to the dtype too.
    assert_near(found, exact, spread * torch.finfo(q.dtype).eps * 0.51)


def each_candidate(name, launch):
    """Launches with the constants of each candidate that the device has room for."""
    source = (EXAMPLES / f"{name}.rs").read_text(encoding="utf-8")
    launched = 0
    for rows, columns in re.findall(r"\((\d+), (\d+)\)", source):
        try:
            launch(M=int(rows), N=int(columns))
        except ValueError as error:
            if "bytes of shared memory" not in str(error):
                raise
        else:
            launched += 1
            yield
    assert launched


@every_form
def test_every_candidate_of_linear(target):
    x, w, bias = normal(torch.bfloat16, (270, 72), (264, 72), (264,))
    out, kernel = x.new_empty(270, 264), functions_of("linear").kernels.linear_gelu
    for _ in each_candidate("linear", functools.partial(kernel, x, w, bias, out, device=target)):
        assert_linear(out, x, w, bias)
        out.fill_(torch.nan)


@every_form
@pytest.mark.parametrize(("d", "causal"), [(64, True), (128, False)])
def test_every_candidate_of_attention(target, d, causal):
    q, k, v = normal(torch.bfloat16, *[(1, 1, length, d) for length in (200, 260, 260)])
    out, kernel = torch.empty_like(q), functions_of("attention").kernels.attention
    logs, scores = torch.empty(1, 1, 200, 1), q.double() @ k.double().mT * d**-0.5
    scores += torch.full_like(scores, -torch.inf).triu(1) if causal else 0
    launch = functools.partial(kernel, q, k, v, d**-0.5, causal, out, logs, D=d, device=target)
    for _ in each_candidate("attention", launch):
        assert_attention(out, q, k, v, causal)
        assert (logs[..., 0] * d**-0.5 - scores.logsumexp(3)).abs().max() < 1e-5
        out.fill_(torch.nan)
        logs.fill_(torch.nan)


@each_dtype
@pytest.mark.parametrize("shape", [(5,), (0, 8), (3, 0), (2, 3, 33), (300, 130)], ids=str)
def test_linear_takes_any_shape_and_strides(place, dtype, shape):
    x, w, bias = normal(dtype, (*shape[:-1], shape[-1] + 1), (shape[-1], 77), (154,))
    views = lambda x, w, bias: (x[..., 1:], w.T, bias[::2])  # noqa: E731
    found = functions_of("linear").linear_gelu(*views(*(it.to(place) for it in (x, w, bias))))
    assert_linear(found, *views(x, w, bias))


@each_dtype
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "d", "e"),
    [(1, 1, 1, 1), (0, 4, 8, 8), (130, 7, 80, 40), (3, 300, 20, 100), (390, 390, 64, 64)],
)
def test_attention_takes_any_shape_and_strides(place, dtype, causal, queries, keys, d, e):
    stored = normal(dtype, (2, queries, 3, d), (2, keys, 3, d), (2, keys, 3, e))
    views = [it.to(place).transpose(1, 2) for it in stored]
    found = functions_of("attention").attention(*views, causal=causal)
    assert_attention(found, *(it.cpu() for it in views), causal)


def test_attention_is_right_for_large_scores_and_without_keys(place):
    q, k, v = normal(torch.bfloat16, *[(1, 1, 300, 64)] * 3)
    attention = functions_of("attention").attention
    found = attention(*(it.to(place) for it in (q * 16, k * 16, v)))
    assert_attention(found, q * 16, k * 16, v, False)
    assert not attention(*(it.to(place) for it in (q, k[:, :, :0], v[:, :, :0]))).any()


@each_dtype
def test_attention_picks_the_best_key_among_huge_scores(place, dtype):
    q, k, v = normal(dtype, *[(1, 1, 300, 64)] * 3)
    q, k = q * 1e4, k * 1e4
    found = functions_of("attention").attention(*(it.to(place) for it in (q, k, v)))
    assert_attention(found, q, k, v, False)


def test_attention_runs_in_a_program_of_jax(place):
    kernel = functions_of("attention").kernels.attention
    attend = ferrokern.jax.op(
        "attention",
        lambda q, k, v, causal, out, logs: kernel(q, k, v, 20**-0.5, causal, out, logs, D=64),
        outputs=lambda q, k, v, causal=False: (
            jax.ShapeDtypeStruct(q.shape, q.dtype),
            jax.ShapeDtypeStruct((*q.shape[:3], 1), jnp.float32),
        ),
    )
    # No row of 20 features is aligned for TMA, so a GPU also makes padded copies.
    inputs = normal(torch.bfloat16, *[(2, 1, 2, length, 20) for length in (70, 150, 150)])
    program = jax.jit(jax.vmap(lambda *qkv: attend(*qkv, causal=True)[0].astype(jnp.float32)))
    found = program(*(put(it.float().numpy(), place).astype(jnp.bfloat16) for it in inputs))
    assert_attention(torch.from_numpy(np.array(found)).bfloat16(), *inputs, True)


def test_only_listed_combinations_are_candidates():
    x, kernel = torch.zeros(16, 16).half(), functions_of("linear").kernels.linear_gelu
    with pytest.raises(ValueError, match=r"lists \(M=128, N=256\), \(M=256, N=128\), "):
        kernel(x, x, x[0], x.clone(), M=256, N=256)


def test_wrong_shapes_are_refused():
    x, wide = torch.zeros(1, 1, 4, 8).half(), torch.zeros(1, 1, 4, 136).half()
    with pytest.raises(ValueError, match=r"\(1, 1, 4, 8\), \(4, 136\), \(4,\)"):
        functions_of("linear").linear_gelu(x, wide[0, 0])
    with pytest.raises(ValueError, match=r"\(1, 1, 4, 8\), \(1, 1, 4, 136\)"):
        functions_of("attention").attention(x, wide, x)
    with pytest.raises(ValueError, match="3 heads cannot share 2 key heads evenly"):
        functions_of("attention").attention(x.expand(1, 3, 4, 8), *[x.expand(1, 2, 4, 8)] * 2)
    with pytest.raises(ValueError, match="at most 128 features, but it has 136"):
        functions_of("attention").attention(wide, wide, wide)


@pytest.mark.gpu
def test_linear_reaches_past_two_billion_elements():
    x, w, bias = normal(torch.bfloat16, (1, 64), (64, 64), (64,))
    tall = torch.zeros(2**25 + 77, 64, dtype=x.dtype, device="cuda")
    tall[-1:] = x
    found = functions_of("linear").linear_gelu(tall, w.cuda(), bias.cuda())
    fk.synchronize("cuda")
    assert_linear(found[-2:], tall[-2:].cpu(), w, bias)
