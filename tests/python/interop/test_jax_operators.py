"""Users' kernels inside JAX's transforms."""

import functools
import inspect
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrokern as fk
from ferrokern.jax import Buffer, op
from support.dtypes import DTYPES
from support.jax_arrays import assert_same, put
from support.kernels import KERNELS, ramp, refused
from support.process import run_python
from support.tuning import TUNED

ARGUMENTS = KERNELS / "arguments.rs"


@pytest.fixture(scope="module")
def kernels():
    return fk.load(ARGUMENTS)


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


@pytest.fixture(scope="module")
def scale(kernels):
    scale = op(
        "scale",
        kernels.scale,
        outputs=lambda factor, source: like(source),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[0]),
        backward=lambda ctx, gradient: (None, scale(ctx.factor, gradient)),
    )
    return scale


def launched(place, kernel, *arguments, shape, dtype=np.float32, **keywords):
    """The output of one launch in a compiled program, for the kernel's last parameter."""

    def program(zero):
        out = Buffer(jnp.full(shape, zero, dtype))
        kernel(*arguments, out, **keywords)
        return out.value

    return np.asarray(jax.jit(program)(put(False, place)))


class TestTransforms:
    def test_eager_and_compiled_calls_agree(self, place, scale):
        x = put(ramp(5), place)
        assert_same(scale(2.5, x), 2.5 * ramp(5), place)
        assert_same(scale(source=x[:0], factor=jnp.float32(2)), ramp(0), place)
        between = jax.jit(lambda x: scale(3, scale(2, x[::-1] + 1)) - 1)
        assert_same(between(x), 6 * (ramp(5)[::-1] + 1) - 1, place)
        assert_same(jax.jit(scale, static_argnames="factor")(4, x), 4 * ramp(5), place)
        known = jnp.float32(5)
        assert_same(jax.jit(lambda x: scale(known, x))(x), 5 * ramp(5), place)
        assert (scale.__name__, str(inspect.signature(scale))) == ("scale", "(factor, source)")

    def test_a_compiled_call_runs_no_python(self, place, scale):
        program, x = jax.jit(lambda x: scale(2, x)), put(ramp(5), place)
        assert "callback" not in program.lower(x).as_text()
        program(x)
        entered = []
        sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
        result = program(x)
        sys.setprofile(None)
        assert entered == []
        assert_same(result, 2 * ramp(5), place)

    def test_vmap_over_some_arguments_and_any_axis(self, place, kernels):
        both = op("both", kernels.sum_and_difference, outputs=lambda a, b: (like(a), like(a)))
        total, difference = jax.vmap(both, (1, None))(put(ramp(3, 2), place), put(ramp(3), place))
        assert_same(total, ramp(3, 2).T + ramp(3), place)
        assert_same(difference, ramp(3, 2).T - ramp(3), place)

    def test_in_a_loop(self, place, scale):
        found = jax.lax.fori_loop(0, 3, lambda _, x: scale(2, x), put(ramp(4), place))
        assert_same(found, 8 * ramp(4), place)

    def test_first_and_second_derivatives(self, place, scale):
        gradient, x = jax.grad(lambda x: (scale(3, x) ** 2).sum()), put(ramp(3), place)
        with jax.checking_leaks():
            assert_same(jax.jit(gradient)(x), 18 * ramp(3), place)
        assert_same(jax.jacrev(gradient)(x), 18 * np.eye(3, dtype=np.float32), place)

    def test_backward_gets_saved_arrays_and_a_gradient_for_each_result(self, place, kernels):
        both = op(
            "both",
            lambda a, b, *outs: kernels.sum_and_difference(a * a, b, *outs),
            outputs=lambda a, b: [like(a), like(a)],
            setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[0]),
            backward=lambda ctx, g, h: (2 * ctx.saved_tensors[0] * (g + h), g - h),
        )

        def loss(a, b):
            total, difference = both(a, b)
            return (5 * total + 2 * difference).sum()

        a, b = jax.jit(jax.grad(loss, (0, 1)))(put(ramp(3), place), put(ramp(3), place))
        assert_same(a, 14 * ramp(3), place)
        assert_same(b, np.full(3, 3, np.float32), place)

    def test_shard_map_runs_it_on_each_shard(self):
        run_python(
            f"""
            import jax, jax.numpy as jnp, ferrokern as fk, ferrokern.jax

            reverse = ferrokern.jax.op(
                "reverse",
                fk.load({str(ARGUMENTS)!r}).reverse,
                outputs=lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype),
                backward=lambda ctx, gradient: reverse(gradient),
            )
            jax.set_mesh(jax.make_mesh((2,), ("shards",)))
            split = jax.P("shards")
            x = jax.device_put(jnp.arange(4.0), split)
            each = jax.shard_map(reverse, in_specs=split, out_specs=split)
            assert each(x).tolist() == [1, 0, 3, 2]
            assert jax.jit(jax.grad(lambda y: (each(y) * x).sum()))(x).tolist() == [1, 0, 3, 2]
            assert jax.jit(reverse)(x).tolist() == [3, 2, 1, 0]
            assert jax.grad(lambda y: (reverse(y) * x).sum())(x).tolist() == [3, 2, 1, 0]

            add = ferrokern.jax.op(
                "add",
                fk.load({str(ARGUMENTS)!r}).accumulate,
                outputs=lambda bias, x: None,
                mutates=["x"],
                backward=lambda ctx, gradient: (gradient, gradient),
            )
            each = jax.shard_map(add, in_specs=(jax.P(), split), out_specs=split)
            assert jax.grad(lambda bias: (each(bias, x) * x).sum())(jnp.ones(2)).tolist() == [2, 4]
            """,
            JAX_PLATFORMS="cpu",
            JAX_NUM_CPU_DEVICES=2,
        )


class TestOutputs:
    def test_an_array_gives_the_first_values_and_stays_as_it_is(self, place, kernels):
        x = put(ramp(4), place)
        doubled = op("doubled", kernels.accumulate, outputs=lambda x: x)
        assert_same(jax.jit(doubled)(x), 2 * ramp(4), place)
        assert_same(x, ramp(4), place)
        count = op("count", kernels.count, outputs=lambda keys: jnp.zeros(3, jnp.uint32))
        keys = put(np.uint32([[2, 0, 2, 2], [1, 1, 0, 1]]), place)
        assert_same(jax.vmap(count)(keys), np.uint32([[1, 0, 3], [1, 3, 0]]), place)

    def test_a_mutated_argument_comes_back_after_the_results(self, place, kernels):
        def step(x, total, before):
            kernels.scale(1, total, before)
            kernels.accumulate(x, total)

        step = op("step", step, outputs=lambda x, total: like(x), mutates=["total"])
        x, total = put(ramp(4), place), put(10 * ramp(4), place)
        before, after = jax.jit(step)(x, total)
        assert_same(before, 10 * ramp(4), place)
        assert_same(after, 11 * ramp(4), place)
        assert_same(total, 10 * ramp(4), place)

    def test_mutated_arguments_come_back_in_the_order_of_mutates(self, place, kernels):
        fn, x = kernels.sum_and_difference, put(ramp(2), place)
        both = op("both", fn, mutates=["difference", "sum"])
        assert [it.tolist() for it in both(x, x, x, x)] == [[0, 0], [2, 4]]

    def test_a_donated_argument_is_written_in_place(self, place, kernels):
        add = op("add", kernels.accumulate, mutates=["target"])
        x = put(ramp(4), place)
        total = x * 10
        address, found = total.unsafe_buffer_pointer(), jax.jit(add, donate_argnums=1)(x, total)
        assert found.unsafe_buffer_pointer() == address
        assert_same(found, 11 * ramp(4), place)

    def test_a_buffer_that_a_launch_reads_and_writes_is_read_as_it_was(self, place, kernels):
        def program(x):
            buffer = Buffer(x + 1)
            kernels.reverse(buffer, target=buffer)
            return buffer.value

        assert_same(jax.jit(program)(put(ramp(999), place)), ramp(999)[::-1] + 1, place)


class TestArguments:
    def test_every_dtype(self, place, kernels):
        def program(*arrays):
            outs = [Buffer(like(x)) for x in arrays]
            for x, out in zip(arrays, outs, strict=True):
                if x.dtype == bool:
                    kernels.toggle(False, x[::-1], out)
                else:
                    kernels.reverse(x, out)
            return [out.value for out in outs]

        arrays = [np.array([1, 0, 5]).astype(dtype) for dtype in DTYPES]
        with jax.enable_x64():
            results = jax.jit(program)(*(put(x, place) for x in arrays))
        for found, x in zip(results, arrays, strict=True):
            assert_same(found, x[::-1], place)

    def test_values_of_every_kind(self, place, kernels):
        numbers = [200, -(2**100), -300, 2**63, 2**127 - 1, -7]
        found = launched(place, kernels.mixed_scalars, *numbers, shape=(6, 16), dtype=np.uint8)
        assert [int.from_bytes(row, "little", signed=True) for row in found] == numbers
        matrix = np.float32([[1, 2, 3], [4, 5, 6]])
        assert launched(place, kernels.transform, matrix, [1, 0, 10], shape=2).tolist() == [31, 64]
        particle = {"kind": 3, "position": 0.1, "velocity": 2}
        with jax.enable_x64():
            found = launched(place, kernels.unpack, particle, shape=3, dtype=np.float64)
        assert found.tolist() == [3, 0.1, 2]

    def test_a_reference_takes_a_traced_number(self, place, kernels):
        fill = op("fill", kernels.broadcast, outputs=lambda value: jnp.zeros(2, "f4"))
        assert_same(jax.jit(fill)(put(np.float32(4), place)), np.float32([4, 4]), place)
        assert fill(5).tolist() == [5, 5]
        with jax.enable_x64():
            assert fill(0.1).tolist() == jax.jit(fill)(0.1).tolist() == [np.float32(0.1)] * 2

    def test_constants_optional_arrays_and_the_launch(self, place):
        noisy = functools.partial(launched, place, fk.load(TUNED).noisy, shape=1, dtype=np.uint32)
        assert noisy(9, True, None, A=1, B=1) == [4]
        assert noisy(9, False, np.uint32([[20]]), A=3, B=0, grid=1, block=32) == [23]
        with refused(jax.errors.JaxRuntimeError, "INVALID_ARGUMENT", "noisy", "2000"):
            noisy(9, False, None, A=3, B=0, block=2000)


class TestErrors:
    def test_a_panic_is_raised_with_its_line(self, place, kernels, scale):
        too_long = op("too_long", kernels.scale, outputs=lambda factor, x: jnp.zeros(9))
        x = put(ramp(4), place)
        kind = fk.KernelPanic if place == "cuda" else jax.errors.JaxRuntimeError
        with pytest.raises(kind, match=r"`scale` panicked at .*arguments.rs:9:"):
            jax.jit(lambda x: too_long(1, x))(x).tolist()
        assert_same(scale(2, x), 2 * ramp(4), place)

    def test_wrong_arguments_are_refused_while_tracing(self, kernels, scale):
        x = jnp.ones(3)
        with refused(TypeError, "scale", "source", "float32", "int32"):
            jax.eval_shape(lambda: scale(2, x.astype(int)))
        with refused(TypeError, "scale", "source", "complex64"):
            scale(2, x.astype(complex))
        with refused(TypeError, "scale", "source", "JAX"):
            kernels.scale(2, "text", Buffer(x))
        with refused(TypeError, "factor", "static", "f32"):
            jax.jit(scale)(2.0, x)
        with refused(TypeError, "scale", "missing", "source"):
            scale(2)
        with refused(TypeError, "difference", "mutates", "Buffer"):
            kernels.sum_and_difference(x, x, Buffer(x), x)
        with refused(ValueError, "sum", "difference", "same"):
            kernels.sum_and_difference(x, x, *[Buffer(x)] * 2)
        with refused(TypeError, "target", "float64", "jax_enable_x64"):
            kernels.unpack(bytes(24), Buffer(np.zeros(3)))
        with refused(TypeError, "ShapeDtypeStruct", "tuple"):
            Buffer((3,))
        with refused(TypeError, "XLA", "device"):
            kernels.scale(2, x, Buffer(x), device="sim")
        with refused(TypeError, "tracer", "ferrokern.jax"):
            jax.jit(lambda x: fk.add(x, x))(x)

    def test_an_array_that_needs_a_wait_is_refused(self):
        with refused(ValueError, "modes", "wait", "integers"):
            getattr(fk.load(KERNELS / "types.rs"), "raise")(Buffer(jnp.zeros(3, jnp.uint32)))

    def test_wrong_definitions(self, kernels):
        x, copy = jnp.ones(3), functools.partial(kernels.scale, 1)
        with refused(ValueError, "idle", "no kernel has written"):
            op("idle", lambda x, out: None, outputs=like)(x)
        with refused(TypeError, "pure", "fill"):
            op("pure", lambda x, out: x + 1, outputs=lambda x: x)(x)
        with refused(TypeError, "shaped", "ShapeDtypeStruct", "int"):
            op("shaped", copy, outputs=lambda x: x.shape)(x)
        with refused(TypeError, "forgetful", "mutates"):
            op("forgetful", copy)(x, x)
        with refused(TypeError, "tree", "y", "dict"):
            op("tree", copy, outputs=lambda x, y: None, mutates=["y"])(x, {"y": x})
        with refused(ValueError, "mutates", "y"):
            op("named", copy, outputs=like, mutates=["y"])
        with refused(NotImplementedError, "plain", "backward"):
            jax.grad(lambda x: op("plain", copy, outputs=like)(x).sum())(x)
        twice = op("twice", copy, outputs=like, backward=lambda ctx, g: (g, g))
        with refused(TypeError, "twice", "backward", "1"):
            jax.grad(lambda x: twice(x).sum())(x)

    def test_a_kernel_that_this_process_has_not_traced(self):
        call = jax.ffi.ffi_call("ferrokern_launch", like(jnp.ones(1)))
        with refused(jax.errors.JaxRuntimeError, "gone", "another process"):
            call(kernel="0 gone()", call=np.zeros(9, np.uint64)).tolist()
