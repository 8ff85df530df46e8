"""The examples for serving a language model, against float64 and in every form."""

import contextlib
import difflib
import functools
import os
import re
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import ferrokern as fk
from benches.examples.job import functions_of
from support.kernels import FORMS
from support.products import assert_near, normal

ALL_EDITS = ("window", "cap", "lengths")
# The simulator changes its architecture within this process, which saves importing PyTorch again.
ON_GPU = [form for form in FORMS if form.values == ("cuda",)]
every_form = pytest.mark.parametrize("target", ["cpu", "sm_90", "sm_80", "sm_75", *ON_GPU])


def run(target, function, *arguments, **options):
    """Calls a function on that device or simulated card, with tensors that keep their strides."""

    def moved(x):
        if target != "cuda" or not isinstance(x, torch.Tensor):
            return x
        return x.new_empty(0, device="cuda").set_(
            x.untyped_storage().cuda(), x.storage_offset(), x.shape, x.stride()
        )

    is_simulated = target.startswith("sm_")
    form = fk.testing.simulate(target) if is_simulated else contextlib.nullcontext()
    with form, mock.patch.dict(os.environ, FERROKERN_DEVICE="sim" if is_simulated else target):
        result = function(*map(moved, arguments), **{name: moved(x) for name, x in options.items()})
        fk.synchronize()
    return result.cpu()


def assert_attends(found, scores, v):
    weights = scores.softmax(-1).nan_to_num(0)
    # The weights are rounded to the dtype too.
    slack = weights @ v.double().abs() * torch.finfo(v.dtype).eps * 0.51
    assert_near(found, weights @ v.double(), slack)


@pytest.mark.parametrize("name", ["attention_variants", "paged_attention", "int4"])
def test_each_example_checks_itself(name, capsys):
    functions_of(name).main()
    assert capsys.readouterr().out.endswith("matches float64 on cpu\n")


# Attention's variants


def check_variant(target, q, k, v, function=None, **options):
    shared_k, shared_v = (it.repeat_interleave(q.shape[1] // k.shape[1], 1) for it in (k, v))
    scores = q.double() @ shared_k.double().mT * q.shape[3] ** -0.5
    if cap := options.get("cap"):
        scores = cap * torch.tanh(scores / cap)
    query, key = torch.arange(q.shape[2])[:, None], torch.arange(k.shape[2])
    is_seen = (query - key).abs() < min(options.get("window", 2**40), 2**40)
    if options.get("causal"):
        is_seen = is_seen & (key <= query)
    if "lengths" in options:
        is_seen = is_seen & (query.maximum(key) < options["lengths"].view(-1, 1, 1, 1))
    found = run(
        target, function or functions_of("attention_variants").attention, q, k, v, **options
    )
    assert_attends(found, scores.where(is_seen, -torch.inf), shared_v.nan_to_num(0))


def padded_with_nan(dtype, lengths, *shapes):
    """Tensors that are stored as (batch, position, head, feature)."""
    tensors = normal(dtype, *[(len(lengths), *shape) for shape in shapes])
    for x in tensors:
        for sequence, length in zip(x, lengths, strict=True):
            sequence[length:] = torch.nan
    return [x.transpose(1, 2) for x in tensors]


@pytest.mark.parametrize("name", ALL_EDITS)
def test_a_variant_is_an_edit_of_a_few_lines(name):
    variants = functions_of("attention_variants")
    marks = [
        it[0] for it in difflib.ndiff(*map(str.splitlines, (variants.BASE, variants.edited(name))))
    ]
    assert 0 < marks.count("+") <= 18
    assert marks.count("-") <= 2
    assert "unsafe" not in variants.edited(name)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "window"),
    [
        (520, 520, 130),
        (300, 300, 1),
        (400, 90, 20),
        (5, 400, 200),
        (9, 9, 2**70),
        (0, 4, 2),
        (4, 0, 2),
    ],
)
def test_a_sliding_window(place, causal, queries, keys, window):
    q, k, v = normal(torch.bfloat16, (2, 2, queries, 20), (2, 1, keys, 20), (2, 1, keys, 33))
    check_variant(place, q, k, v, causal=causal, window=window)


def test_a_window_does_not_read_the_keys_far_outside_it(place):
    q, k, v = normal(torch.bfloat16, *[(1, 1, 1200, 64)] * 3)
    attend = functools.partial(run, place, functions_of("attention_variants").attention, window=100)
    expected = attend(q, k, v)
    v[:, :, :128] = v[:, :, -100:] = torch.nan
    assert torch.equal(attend(q, k, v)[:, :, 384:768], expected[:, :, 384:768])


@pytest.mark.parametrize(("cap", "size"), [(50, 1), (50, 6), (0.5, 1), (30, 1e4), (1000, 10)])
def test_soft_capping_is_accurate_whether_or_not_scores_reach_the_cap(place, cap, size):
    q, k, v = normal(torch.bfloat16, *[(1, 2, 200, 64)] * 3)
    check_variant(place, q * size, k * size, v, causal=True, cap=cap)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("lengths", [[530, 0, 1, 127, 128, 129, 400], []], ids=len)
def test_sequences_of_different_lengths_ignore_their_padding(place, causal, lengths):
    q, k, v = padded_with_nan(torch.bfloat16, lengths, (530, 2, 24), (530, 1, 24), (530, 1, 64))
    strided = torch.tensor(lengths, dtype=torch.int32).repeat_interleave(2)[::2]
    check_variant(place, q, k, v, causal=causal, lengths=strided)


@every_form
@pytest.mark.parametrize("causal", [False, True])
def test_the_edits_combine(target, causal):
    lengths = torch.tensor([400, 70], dtype=torch.int32)
    q, k, v = padded_with_nan(torch.bfloat16, lengths, *[(410, 1, 40)] * 3)
    check_variant(target, q, k, v, causal=causal, window=150, cap=3, lengths=lengths)


@pytest.mark.parametrize("target", ON_GPU)
@pytest.mark.parametrize("causal", [False, True])
def test_the_edits_combine_in_every_candidate(target, causal):
    variants, lengths = (
        functions_of("attention_variants"),
        torch.tensor([530, 70], dtype=torch.int32),
    )
    q, k, v = padded_with_nan(torch.float16, lengths, *[(540, 1, 72)] * 3)
    kernel, ran = variants.kernel(ALL_EDITS, torch.float16, 128), 0

    def candidate(q, k, v, **options):
        out, no_logs = torch.full_like(q, torch.nan), q.new_empty(0, 0, 0, 0).float()
        kernel(q, k, v, 72**-0.5, out=out, log_totals=no_logs, M=int(m), N=int(n), **options)
        return out

    for m, n in re.findall(r"\((\d+), (\d+)\)", variants.BASE):  # noqa: B007
        try:
            check_variant(
                target, q, k, v, candidate, causal=causal, window=150, cap=3, lengths=lengths
            )
            ran += 1
        except ValueError as error:
            if "bytes of shared memory" not in str(error):
                raise
    assert ran


@pytest.mark.parametrize("length", [-1, 9])
def test_a_length_must_fit_its_sequence(device, length):
    x, lengths = torch.zeros(2, 1, 8, 8).bfloat16(), torch.tensor([8, length], dtype=torch.int32)
    with pytest.raises(fk.KernelPanic, match="a length is negative, or more than the keys"):
        run(device, functions_of("attention_variants").attention, x, x, x, lengths=lengths)


def test_the_variants_refuse_wrong_arguments():
    attention, x = functions_of("attention_variants").attention, torch.zeros(1, 2, 4, 8).half()
    for arguments, options, words in [
        ((x[:, :1], x, x), {}, r"they are \(1, 1, 4, 8\), \(1, 2, 4, 8\)"),
        ((x, x, x.repeat(1, 1, 1, 17)), {}, "at most 128 features, but it has 136"),
        ((x, x, x), {"window": 0}, "the window must be at least 1, but it is 0"),
        ((x, x, x), {"cap": float("nan")}, "the cap must be from 0.001 to 1000, but it is nan"),
        ((x, x, x), {"lengths": torch.ones(2).int()}, r"1 sequences cannot have lengths of \(2,\)"),
    ]:
        with pytest.raises(ValueError, match=words):
            attention(*arguments, **options)
    with pytest.raises(TypeError, match=r"float16 or bfloat16, but it is torch\.float64"):
        attention(x.double(), x, x)


# Decoding over a paged cache


def paged_inputs(dtype, lengths, page_size, heads=4, key_heads=2, d=64):
    """A shuffled cache with NaN where it has no key, and a table with -1 where it has no page."""
    most = -(-max(lengths, default=0) // page_size)
    k, v = padded_with_nan(dtype, lengths, *[(most * page_size, key_heads, d)] * 2)
    q, order = torch.randn(len(lengths), heads, d).to(dtype), torch.randperm(len(lengths) * most)
    caches = [x.transpose(1, 2).reshape(len(order), page_size, key_heads, d)[order] for x in (k, v)]
    lengths = torch.tensor(lengths, dtype=torch.int32)
    table = order.argsort().view(len(lengths), most).int()
    table[torch.arange(most) * page_size >= lengths[:, None]] = -1
    return [q, *(x.transpose(1, 2) for x in caches), table, lengths], k, v


def check_decoding(target, arguments, k, v):
    q, lengths = arguments[0], arguments[4]
    scores = q.unflatten(1, (k.shape[1], -1)).double() @ k.double().mT * q.shape[2] ** -0.5
    scores = scores.where(torch.arange(k.shape[2]) < lengths.view(-1, 1, 1, 1), -torch.inf)
    found = run(target, functions_of("paged_attention").paged_attention, *arguments)
    assert_attends(found.unflatten(1, (k.shape[1], -1)), scores, v.nan_to_num(0))


@every_form
@pytest.mark.parametrize(
    ("dtype", "page_size", "d"), [(torch.bfloat16, 16, 64), (torch.float16, 64, 128)]
)
def test_decoding_reads_only_each_sequences_keys(target, dtype, page_size, d):
    check_decoding(target, *paged_inputs(dtype, [1100, 0, 1, 64, 83], page_size, 3, 1, d))


@pytest.mark.parametrize(
    ("lengths", "page_size", "heads", "key_heads", "d"),
    [
        (range(130), 32, 2, 2, 8),
        ([5000, 300], 256, 8, 2, 40),
        ([40, 17], 16, 71, 1, 64),
        ([30], 16, 4, 2, 20),
        ([0, 0], 16, 4, 2, 64),
        ([], 16, 4, 2, 64),
    ],
)
def test_decoding_takes_any_shape_and_strides(place, lengths, page_size, heads, key_heads, d):
    arguments, k, v = paged_inputs(torch.bfloat16, list(lengths), page_size, heads, key_heads, d)
    check_decoding(place, arguments, k, v)
    check_decoding(place, [it.contiguous() for it in arguments], k, v)
    check_decoding(place, [torch.stack([it, it], -1)[..., 1] for it in arguments], k, v)


@pytest.mark.gpu
@pytest.mark.parametrize("keys", [64, 128, 256])
def test_every_candidate_of_decoding(keys):
    example = functions_of("paged_attention")
    attend = functools.partial(example.kernels.attend, N=keys, PARTS=keys // 16)
    kernels = SimpleNamespace(attend=attend, combine=example.kernels.combine)
    with mock.patch.dict(example.paged_attention.__globals__, kernels=kernels):
        check_decoding("cuda", *paged_inputs(torch.bfloat16, [3000, 0, 1, 256, 300], 16))


def test_decoding_picks_the_best_key_among_huge_scores(place):
    arguments, k, v = paged_inputs(torch.bfloat16, [2000, 50], 16)
    check_decoding(place, [arguments[0] * 2**40, *arguments[1:]], k, v)


@every_form
def test_decoding_refuses_a_page_or_a_length_that_is_out_of_range(target):
    (q, k, v, table, lengths), *_ = paged_inputs(torch.bfloat16, [300, 20], 16)
    decode = functools.partial(
        run, target, functions_of("paged_attention").paged_attention, q, k, v
    )
    for place, page in [((0, 18), len(k)), ((0, 9), -1), ((1, 0), 2**31 - 1)]:
        wrong = table.clone()
        wrong[place] = page
        with pytest.raises(fk.KernelPanic, match="a page that the cache does not have"):
            decode(wrong, lengths)
    for length in (-1, 305):
        with pytest.raises(fk.KernelPanic, match="a length is negative, or needs more pages"):
            decode(table, torch.tensor([length, 20], dtype=torch.int32))


def test_decoding_refuses_wrong_shapes():
    (q, k, v, table, lengths), *_ = paged_inputs(torch.bfloat16, [20], 32)
    for arguments, words in [
        ((q, k, v, table, lengths.repeat(2)), r"\(1, 2, 32, 64\), \(1, 1\), \(2,\)"),
        ((q[:, :3], k, v, table, lengths), "3 query heads cannot share 2 key heads"),
        ((q, k[:, :, :24], v[:, :, :24], table, lengths), "power of two from 16 on, but it is 24"),
        ((*(torch.cat([it] * 3, -1) for it in (q, k, v)), table, lengths), "but it has 192"),
    ]:
        with pytest.raises(ValueError, match=words):
            functions_of("paged_attention").paged_attention(*arguments)


# int4 weights


def dequantized(codes, scales_and_zeros, group_size):
    groups = scales_and_zeros.double().repeat_interleave(group_size, 0)[: codes.shape[1]]
    return (codes.double() - 8) * groups[..., 0].T + groups[..., 1].T


def check_int4(target, x, outputs, group_size, view=lambda x: x):
    int4, inputs = functions_of("int4"), x.shape[-1]
    codes = torch.randint(16, (outputs, inputs), dtype=torch.uint8)
    groups = torch.randn(-(-inputs // group_size), outputs, 2).bfloat16()

    def pack_and_multiply(x, codes, groups):
        return int4.int4_linear(x, int4.pack(codes, groups, group_size))

    found = run(target, pack_and_multiply, *map(view, (x, codes, groups)))
    w = dequantized(codes, groups, group_size).bfloat16().double()
    assert_near(found, x.double() @ w.T, x.double().abs() @ w.abs().T * 2**-20)


@every_form
@pytest.mark.parametrize(("rows", "inputs", "group_size"), [(3, 4300, 128), (13, 1100, 32)])
def test_int4_in_every_form(target, rows, inputs, group_size):
    check_int4(target, *normal(torch.bfloat16, (rows, inputs)), 35, group_size)


@pytest.mark.parametrize("group_size", [32, 128, 8192])
@pytest.mark.parametrize(
    ("shape", "outputs"),
    [((1,), 1), ((16, 4400), 9), ((2, 9, 333), 200), ((0, 64), 8), ((3, 0), 8), ((3, 64), 0)],
)
def test_int4_takes_any_shape_and_strides(place, shape, outputs, group_size):
    (x,) = normal(torch.bfloat16, shape)
    check_int4(place, x, outputs, group_size)
    check_int4(place, x, outputs, group_size, view=lambda x: torch.stack([x, x], -1)[..., 1])


def test_quantising_moves_a_weight_by_half_a_step():
    (w,) = normal(torch.float32, (5, 300))
    w[0], w[1] = 0, 0.75
    codes, groups = functions_of("int4").quantize(w, 64)
    steps = groups[..., 0].double().repeat_interleave(64, 0)[:300].T
    assert groups.shape == (5, 5, 2)
    assert ((dequantized(codes, groups, 64) - w).abs() <= 0.55 * steps).all()
    assert steps.max() < 0.5


def test_int4_refuses_wrong_arguments():
    int4 = functions_of("int4")
    codes, groups = int4.quantize(torch.zeros(8, 256))
    for arguments, words in [
        *(
            ((it, groups), "integers from 0 to 15")
            for it in (codes + 16, codes.int() - 9, codes.float(), codes[0])
        ),
        ((codes, groups, 100), r"a power of two from 32 on, but it is 100"),
        ((codes, groups, 64), r"must be .*\(4, 8, 2\).*, but they are .*\(2, 8, 2\)"),
        ((codes, groups.half()), "must be .*bfloat16.*, but they are .*torch.float16"),
    ]:
        with pytest.raises(ValueError, match=words):
            int4.pack(*arguments)
    with pytest.raises(ValueError, match=r"\(\.\.\., 256\), but it is \(2, 250\)"):
        int4.int4_linear(torch.zeros(2, 250).bfloat16(), int4.pack(codes, groups))
    with pytest.raises(ValueError, match=r"a matrix with columns, not \(8,\)"):
        int4.quantize(torch.zeros(8))
