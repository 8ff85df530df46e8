"""`torch.compile` must never serve what it compiled for an earlier version of an operator."""

import sys
import textwrap
import types

import pytest
import torch
from torch._dynamo.utils import counters

import ferrokern as fk
from ferrokern.torch import op
from ferrokern.torch._fingerprint import fingerprint
from support import run_python


def copy(x, out):
    fk.add(x, 0, out=out)


def like_x(x):
    return torch.empty_like(x)


def gradient_of(function):
    x = torch.ones(2, requires_grad=True)
    function(x).backward(torch.ones(2))
    return x.grad.tolist()


class TestCompiling:
    def test_backward_is_edited(self):
        doubled = op("test::doubled", lambda x, out: fk.add(x, x, out=out), outputs=like_x)
        steps = {}

        def backward(ctx, gradient):
            return steps["last"](gradient)

        operator = op("test::edited", copy, outputs=like_x, backward=backward)
        counters.clear()
        for last, expected in (doubled, 2), (lambda x: doubled(doubled(x)), 4), (doubled, 2):
            steps["last"] = last
            torch.compiler.reset()
            assert gradient_of(torch.compile(lambda x: operator(x))) == [expected] * 2
        assert counters["aot_autograd"]["autograd_cache_hit"] >= 1, "what is unchanged is cached"

    def test_outputs_is_edited(self):
        def define(dtype):
            return op("test::retyped", copy, outputs=lambda x: torch.empty_like(x, dtype=dtype))

        for dtype in torch.float16, torch.float32:
            operator = define(dtype)
            compiled = torch.compile(lambda x, operator=operator: operator(x) * 2 + 1)
            result = compiled(torch.arange(4.0))
            assert (result.dtype, result.tolist()) == (dtype, [1, 3, 5, 7])

    def test_backward_is_edited_under_a_compiled_function(self):
        negated = op("test::negated", lambda x, out: fk.negative(x, out=out), outputs=like_x)
        operator = op("test::again", copy, outputs=like_x, backward=lambda _, g: g)
        compiled = torch.compile(lambda x: operator(x))
        assert gradient_of(compiled) == [1, 1]
        op("test::again", copy, outputs=like_x, backward=lambda _, g: negated(g))
        assert gradient_of(compiled) == gradient_of(operator) == [-1, -1]


# Each defines `f`, and has one place where a value goes.
PROGRAMS = {
    "constant": "def f(x): return x * {}",
    "default": "def f(x, k={}): return x * k",
    "keyword default": "def f(x, *, k={}): return x * k",
    "closure": "f = (lambda k: lambda x: x * k)({})",
    "global": "def f(x): return x * K\nK = {}",
    "nested function": "def f(x): return [x * K for _ in 'a']\nK = {}",
    "helper": "def f(x): return g(x)\ndef g(x): return f(x) * {}",
    "container": "K = dict(a=[frozenset(('b', 'c', {}))])\ndef f(x): return K",
    "partial": "import functools\nf = functools.partial(pow, {})",
    "cached": "import functools\n@functools.cache\ndef g(): return {}\ndef f(x): return g()",
    "decorated": "import torch\n@torch.no_grad()\ndef f(x): return x * {}",
    "module": "import helpers\nhelpers.K = {}\ndef f(x): return helpers.K",
    "module as an argument": "import helpers\nhelpers.K = {}\nf = lambda m=[helpers]: m[0].K",
    "import inside": "import helpers as h\nh.K = {}\ndef f(x):\n from helpers import K\n return K",
    "class": "class C:\n @staticmethod\n def g(): return {}\nclass D(C): pass\nf = lambda: D.g()",
    "property": "class C:\n @property\n def k(self): return {}\nf = lambda c=C(): c.k",
    "method": "class C:\n def g(self): return self.k\nc = C()\nc.k = {}\nf = c.g",
    "slots": "class C:\n __slots__ = ['k']\nc = C()\nc.k = {}\nf = lambda: c.k",
    "beside a lock": "import threading\nK = [threading.Lock(), {}]\nf = lambda: K",
    "tensor": "import torch\nK = torch.full((2, 3), {}).bfloat16().T\nf = lambda x: x * K",
    "array": "import numpy\nK = numpy.full(3, {})\nf = lambda x: x * K[0]",
    "environment": "import os\nos.environ['FACTOR'] = '{}'\nf = lambda: os.environ['FACTOR']",
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_the_hash_follows_what_a_function_can_reach(monkeypatch, program):
    monkeypatch.setitem(sys.modules, "helpers", types.ModuleType("helpers"))
    monkeypatch.setenv("FACTOR", "")

    def hashed(value, prefix=""):
        namespace = {"__name__": "program"}
        exec(prefix + program.format(value), namespace)
        return fingerprint(namespace["f"], {})

    assert hashed(2) != hashed(3)
    assert hashed(2) == hashed(2, prefix="unrelated = object()  # A comment.\n\n")


def test_the_hash_is_the_same_in_every_process():
    code = textwrap.dedent(
        """
        import torch
        import torch._inductor.config
        from torch._subclasses.fake_tensor import FakeTensorMode
        import ferrokern.torch

        def backward(ctx, gradient):
            return mine(gradient) if ctx.mode in {"a", "b", "c", "d"} else None

        mine = ferrokern.torch.op("a::b", lambda x, out: 0, outputs=lambda x: +x, backward=backward)
        with FakeTensorMode():
            ferrokern.torch.sum(torch.ones(2))
        print(torch._inductor.config.unsafe_marked_cacheable_functions["ferrokern.torch"])
        """
    )
    first, second = (run_python(code, PYTHONHASHSEED=seed).stdout for seed in (1, 2))
    assert first == second
