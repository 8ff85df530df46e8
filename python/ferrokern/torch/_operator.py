"""Registers an operator with PyTorch. The built-in ones and users' all come through here."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import torch
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import has_static_value
from torch.library import CustomOpDef

from ferrokern._libraries import hide_from_torch_compile
from ferrokern._native import Array
from ferrokern.torch import _compile_cache, _pickling

FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
COMPLEX = (torch.complex64, torch.complex128)
DTYPES = {
    *(torch.bool, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *FLOAT8,
    *COMPLEX,
}
DEVICES = {"cpu": "CPU", "cuda": "CUDA"}  # With their names in dispatch keys.

Results: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...] | None


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # As a schema writes it.
    default: Any = ...
    is_mutated: bool = False

    def __str__(self) -> str:
        # A tensor that is written is in an alias set of its own, which needs a unique name.
        kind = self.type.replace(
            "Tensor", f"Tensor(a_{self.name}!)" if self.is_mutated else "Tensor"
        )
        return f"{kind} {self.name}" + ("" if self.default is ... else f"={self.default!r}")


@dataclass
class Definition:
    """An operator: `outputs` allocates its results, and `launch` fills them.

    `launch` may also write the arguments that are marked as mutated.

    `outputs` serves both real and fake tensors, so the two cannot disagree. Every call runs the
    methods here, so they leave the wording of an error until there is one.
    """

    name: str
    parameters: Sequence[Parameter]
    result_count: int
    outputs: Callable[..., Any]
    launch: Callable[..., object]
    takes_any_dtype: bool = True  # Otherwise it takes neither float8 nor complex tensors.
    # The position of each parameter that takes a tensor, with its name as a message shows it.
    tensor_names: dict[int, str] = field(init=False)
    defaults: tuple[Any, ...] = field(init=False)
    mutated_positions: list[int] = field(init=False)

    def __post_init__(self) -> None:
        numbered = enumerate(self.parameters)
        self.tensor_names = {i: f"`{p.name}`" for i, p in numbered if p.type.startswith("Tensor")}
        self.defaults = tuple(parameter.default for parameter in self.parameters)
        self.mutated_positions = [i for i, p in enumerate(self.parameters) if p.is_mutated]

    @property
    def schema(self) -> str:
        results = ", ".join(["Tensor"] * self.result_count)
        return f"({', '.join(map(str, self.parameters))}) -> ({results})"

    def allocate(self, *given: Any) -> Results:
        """The results, without their values."""
        with _without_autocast():
            results = self._checked_outputs(self._completed(given))
        return results[0] if self.result_count == 1 else results or None

    def run(self, *given: Any) -> Results:
        """The results, with their values."""
        # A compiled graph runs without autocast, and an eager call must do the same. Asking whether
        # it is on costs far less than turning it off.
        if not (torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu")):
            return self._run(given)
        with _without_autocast():
            return self._run(given)

    def mutated(self, given: Sequence[Any]) -> list[torch.Tensor]:
        """The tensors that a call changes in place."""
        return [given[i] for i in self.mutated_positions if given[i] is not None]

    def _run(self, given: Sequence[Any]) -> Results:
        arguments = self._completed(given)
        # PyTorch has recorded the call by now, but the tensors still say that they need gradients.
        # Detaching also gives the plain tensor behind a subclass that has memory of its own.
        for i in self.tensor_names:
            tensor = arguments[i]
            if tensor is not None and (tensor.requires_grad or type(tensor) is not torch.Tensor):
                arguments[i] = tensor.detach()
        results = self._checked_outputs(arguments)
        if self.mutated_positions:
            self._copy_overlapping_inputs(arguments)
        returned = self.launch(*arguments, *results)
        if returned is not None:
            self._check_returned(returned, [*results, *self.mutated(arguments)])
        return results[0] if self.result_count == 1 else results or None

    def _copy_overlapping_inputs(self, arguments: list[Any]) -> None:
        """Inductor removes a `clone` even if an operator then writes it and reads the original."""
        mutated = self.mutated(arguments)
        for i in self.tensor_names.keys() - self.mutated_positions:
            if arguments[i] is not None and any(_overlaps(arguments[i], it) for it in mutated):
                arguments[i] = arguments[i].clone()

    def _completed(self, given: Sequence[Any]) -> list[Any]:
        """The dispatcher leaves off the last arguments, if they have their default values."""
        return [*given, *self.defaults[len(given) :]]

    def _checked_outputs(self, arguments: Sequence[Any]) -> tuple[torch.Tensor, ...]:
        """Calls `outputs`, and checks the tensors that go in and those that come out."""
        checked: list[tuple[str, torch.Tensor]] = []
        for i, name in self.tensor_names.items():
            if arguments[i] is not None:
                self._check(name, arguments[i], checked)
                checked.append((name, arguments[i]))
            elif self.parameters[i].type == "Tensor":  # The dispatcher lets this through.
                raise TypeError(f"{self.name}: {name} must be a tensor, not None")
        allocated = self.outputs(*arguments)
        results = () if allocated is None and not self.result_count else _as_tuple(allocated)
        if len(results) != self.result_count or not all(map(torch.is_tensor, results)):
            found = ", ".join(type(result).__name__ for result in results)
            raise TypeError(
                f"{self.name}: `outputs` must return {self.result_count} tensor(s), not ({found})"
            )
        first_input = checked[:1]
        for i, result in enumerate(results):
            name = f"result {i}"
            self._check(name, result, first_input)
            # PyTorch would notice this only after the launch has overwritten the other tensor.
            for other_name, other in checked:
                if torch._C._is_alias_of(result, other):
                    raise ValueError(f"{self.name}: {name} shares its memory with {other_name}")
            checked.append((name, result))
        return results

    def _check(
        self, name: str, tensor: torch.Tensor, earlier: Sequence[tuple[str, torch.Tensor]]
    ) -> None:
        """The tensor must be dense, of one of our dtypes, and where the first `earlier` one is."""
        if tensor.layout is not torch.strided:
            raise TypeError(
                f"{self.name}: {name} is sparse ({tensor.layout}), and only dense tensors are "
                "supported; use `.to_dense()`"
            )
        if tensor.dtype not in DTYPES or (tensor.dtype in COMPLEX and not self.takes_any_dtype):
            raise TypeError(f"{self.name}: {name} is {tensor.dtype}, which is not supported")
        if not self.takes_any_dtype and tensor.dtype in FLOAT8:
            raise TypeError(
                f"{self.name}: {name} is {tensor.dtype}, which has no arithmetic; convert it "
                "first, as with `.float()`"
            )
        if earlier and tensor.device != earlier[0][1].device:
            first_name, first = earlier[0]
            raise ValueError(
                f"{self.name}: {name} is on {tensor.device}, but {first_name} is on {first.device}"
            )

    def _check_returned(self, returned: object, results: Sequence[torch.Tensor]) -> None:
        """A `custom_op` returns its results, but a `launch` that does so leaves ours unset."""
        values = _as_tuple(returned)
        arrays = [x for x in values if isinstance(x, (torch.Tensor, Array)) and 0 not in x.shape]
        if arrays and not any(_lies_in(array, result) for array in arrays for result in results):
            raise TypeError(
                f"{self.name}: `fn` returned an array of its own, but must write into the results "
                "that it is given, as with `out=`"
            )


def no_outputs(*arguments: object) -> None:
    """The `outputs` of an operator that only changes its arguments."""


@contextlib.contextmanager
def _without_autocast() -> Iterator[None]:
    """`torch.autocast` is for one device, and takes several times as long."""
    enabled = [device for device in DEVICES if torch.is_autocast_enabled(device)]
    for device in enabled:
        torch.set_autocast_enabled(device, False)
    try:
        yield
    finally:
        for device in enabled:
            torch.set_autocast_enabled(device, True)


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, (tuple, list)) else (values,)


def _overlaps(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether either has a byte between the other's first and last."""
    return bool(torch._C._is_alias_of(a, b) and a.data_ptr() < _end(b) and b.data_ptr() < _end(a))


def _end(tensor: torch.Tensor) -> int:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return int(tensor.data_ptr() + (last + 1) * tensor.element_size())


def _lies_in(array: torch.Tensor | Array, tensor: torch.Tensor) -> bool:
    address = array._address if isinstance(array, Array) else array.data_ptr()
    storage = tensor.untyped_storage()
    return bool(0 <= address - storage.data_ptr() < storage.nbytes())


# A kernel stays registered only for as long as the `Library` that registered it is alive.
_libraries: dict[str, torch.library.Library] = {}


def register(
    definition: Definition,
    backward: Callable[..., Any] | None,
    setup_context: Callable[..., None] | None,
    define: Callable[[], CustomOpDef] | None = None,
) -> CustomOpDef:
    """An operator for users to hold. `define` defines it again, in a process that unpickles it."""
    name, operator = definition.name, register_kernels(definition)
    # A compiled graph calls `launch` as it is then, so that is left out of what is hashed.
    without_launch = replace(definition, launch=lambda *arguments: None)
    operator.register_fake(_compile_cache.hashing(without_launch.allocate))
    if not definition.mutated_positions:
        operator.register_autograd(backward or _no_backward(name), setup_context=setup_context)
    _compile_cache.add(name, operator)
    _pickling.add(name, operator, define)
    return operator


def register_kernels(definition: Definition) -> CustomOpDef:
    """The operator with what it needs to run on real tensors."""
    name = definition.name
    mutated = [definition.parameters[i].name for i in definition.mutated_positions]
    operator = torch.library.custom_op(
        name, definition.run, mutates_args=mutated, schema=definition.schema
    )
    # A notebook defines an operator again each time that its cell runs. The old kernels go only
    # now: the dispatcher frees an entry that has none, and earlier handles still point at it.
    _libraries.pop(name, None)
    _libraries[name] = torch.library.Library(name.partition("::")[0], "FRAGMENT")
    for device in DEVICES:
        kernel = _autograd_kernel(definition, operator, device)
        _libraries[name].impl(name, kernel, f"Autograd{DEVICES[device]}", with_keyset=True)
    return operator


def _no_backward(name: str) -> Callable[..., Any]:
    def refuse(context: object, *gradients: torch.Tensor) -> None:
        raise NotImplementedError(
            f"{name} has no gradient: give ferrokern.torch.op a `backward` for it"
        )

    return refuse


def _autograd_kernel(
    definition: Definition, operator: CustomOpDef, device: str
) -> Callable[..., Any]:
    """The operator's entry on one device, around the autograd kernel of PyTorch's `custom_op`.

    It refuses the kinds of differentiation that PyTorch's kernel would get wrong. An ordinary call
    that needs no gradient runs at once, without a second trip through the dispatcher.
    """
    backend_key, autograd_key = DEVICES[device], f"Autograd{DEVICES[device]}"
    pytorchs_kernel = torch.library.get_kernel(definition.name, autograd_key)
    # A mode, a transform, a subclass, a lazy negation or a second device would each add a key.
    ordinary_keys = (_key_set(backend_key) | _key_set(autograd_key)).raw_repr()
    # This has `definition.run` under None, and whatever `operator.register_kernel` adds later.
    implementations = operator._backend_fns

    def kernel(keys: Any, *arguments: Any) -> Any:
        is_recorded = torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)
        if is_recorded and definition.mutated_positions:
            _refuse_to_record(definition, arguments)
        if keys.raw_repr() != ordinary_keys or forward_ad._current_level >= 0:
            _refuse_unsupported_differentiation(definition, arguments)
            if any(map(_has_symbolic_offset, definition.mutated(arguments))):
                return _call_on_copies(definition, operator, arguments)
        elif not is_recorded:
            if definition.mutated_positions:
                torch.autograd.graph.increment_version(definition.mutated(arguments))
            with torch._C._AutoDispatchBelowAutograd():
                return (implementations.get(device) or implementations[None])(*arguments)
        return pytorchs_kernel.call_boxed(keys, *arguments)

    hide_from_torch_compile(kernel)
    return kernel


def _has_symbolic_offset(tensor: torch.Tensor) -> bool:
    return not has_static_value(tensor.storage_offset())


def _call_on_copies(definition: Definition, operator: CustomOpDef, arguments: Sequence[Any]) -> Any:
    """Has the operator change copies of those views whose offsets depend on a dynamic size.

    For any custom operator that mutates such a view, as `cache[1, n:]` is, the Inductor of PyTorch
    2.11 to 2.16 may take the offset for zero, and so write to the wrong place.
    """
    mutated = (i for i in definition.mutated_positions if arguments[i] is not None)
    copies = {i: arguments[i].clone() for i in mutated if _has_symbolic_offset(arguments[i])}
    results = operator(*(copies.get(i, argument) for i, argument in enumerate(arguments)))
    for i, copy in copies.items():
        arguments[i].copy_(copy)
    return results


def _key_set(key: str) -> Any:
    return torch.DispatchKeySet(getattr(torch.DispatchKey, key))


def _refuse_to_record(definition: Definition, arguments: Sequence[Any]) -> None:
    """PyTorch's own autograd kernel would leave the write out of the graph, with no error."""
    position = [getattr(it, "requires_grad", False) for it in arguments].index(True)
    name = definition.tensor_names[position]
    raise NotImplementedError(
        f"{definition.name}: {name} requires gradients, but an operator that changes its arguments "
        "has none; call it under torch.no_grad(), or in a torch.autograd.Function"
    )


def _refuse_unsupported_differentiation(definition: Definition, arguments: Sequence[Any]) -> None:
    """PyTorch's own autograd kernel drops forward-mode tangents, which then read as zeros."""
    for i, tensor in enumerate(arguments):
        if not isinstance(tensor, torch.Tensor):
            continue
        name = definition.tensor_names[i]
        if forward_ad.unpack_dual(tensor).tangent is not None:
            raise NotImplementedError(
                f"{definition.name}: {name} has a tangent, and forward-mode differentiation "
                "(jvp, jacfwd) is not supported; use reverse mode"
            )
        if tensor.requires_grad and torch._C._functorch.is_gradtrackingtensor(tensor):
            raise NotImplementedError(
                f"{definition.name}: {name} is being differentiated by torch.func (grad, vjp, "
                "jacrev), which is not supported; use torch.autograd"
            )
