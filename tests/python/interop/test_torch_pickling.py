"""Operators pickle, so a model that holds one can go to another process."""

import pickle
import runpy
from pathlib import Path

import pytest
import torch

import ferrokern as fk
import ferrokern.torch
from ferrokern.torch import op
from support.kernels import SAXPY

STORED = Path(__file__).parents[1] / "stored" / "format_1_operators.pickle"

LIBRARY = """
import ferrokern as fk
from ferrokern.torch import op

def define(name):
    return op(name, lambda x, out: fk.negative(x, out=out), outputs=lambda x: x.clone())

operators = {"negate": define("library::negate")}
"""

SCRIPT = """
import functools, multiprocessing, pickle
from concurrent.futures import ProcessPoolExecutor
import torch
import ferrokern as fk
from ferrokern.torch import add, op

def like(x, y):
    return torch.empty_like(x)

def gradients(ctx, gradient):
    return 3 * gradient, gradient

increment = op("script::increment", lambda x: x.add_(1), mutates=["x"])

class Model(torch.nn.Module):
    def forward(self, x):
        self.increment(self.calls)
        return self.add(self.saxpy(x, x), self.negate(self.calls))

def work(model):
    x = torch.ones(1, requires_grad=True)
    (result := model(x)).backward()
    return result.item(), x.grad.item(), model.increment

def main():
    import operator_library as library

    model, kernel = Model(), functools.partial(fk.load(SAXPY).saxpy, a=3)
    model.saxpy = op("script::saxpy", kernel, outputs=like, backward=gradients)
    model.add, model.increment, model.negate = add, increment, library.operators["negate"]
    model.calls = torch.zeros(1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result, gradient, returned = pool.submit(work, model).result()
        print(result, gradient, returned is increment)
        print(repr(pool.submit(pickle.loads, pickle.dumps(guarded)).exception()))

if __name__ == "__main__":
    guarded = op("script::guarded", lambda x: x.add_(1), mutates=["x"])
    main()
"""


def test_a_model_goes_to_a_spawned_process(tmp_path, monkeypatch, capsys):
    (tmp_path / "operator_library.py").write_text(LIBRARY)
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(tmp_path)
    runpy.run_path(str(tmp_path / "script.py"), {"SAXPY": SAXPY}, run_name="__main__")
    worked, refused = capsys.readouterr().out.splitlines()
    assert worked == "3.0 4.0 True"
    assert refused.startswith("UnpicklingError")
    assert "script::guarded" in refused


def test_in_the_same_process_it_is_the_same_operator():
    mine = op("test::pickled", fk.load(SAXPY).saxpy, mutates=["out"])
    for operator in mine, ferrokern.torch.matmul:
        assert pickle.loads(pickle.dumps(operator)) is operator


def test_a_lambda_that_no_import_would_bring_back_fails_at_once():
    operator = op("test::local", lambda x: fk.negative(x, out=x), mutates=["x"])
    with pytest.raises((AttributeError, pickle.PicklingError), match="lambda"):
        pickle.dumps(operator)


def test_stored_operators_run():
    add, saxpy = pickle.loads(STORED.read_bytes())
    x, out = torch.arange(3.0), torch.zeros(3)
    saxpy(x, add(x, x), out)
    assert out.tolist() == [0, 5, 10]


def test_a_later_format_asks_for_an_upgrade():
    later = STORED.read_bytes().replace(b"(I1\nVferrokern::add", b"(I200\nVferrokern::add")
    with pytest.raises(pickle.UnpicklingError, match="format 200"):
        pickle.loads(later)
