"""A loaded kernel, as a function of arrays."""

import copy
import importlib
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from . import _native
from ._checkpoint import Checkpoint, File
from ._libraries import Library, library_of
from ._memory import NO_BLOCK, Block, Plan, Workspace
from ._trace import Slots

_PER_THREAD_STREAM = 2
_MOST_STREAMS = 64


_Kept = TypeVar("_Kept")


def _of_stream(
    kept: dict[tuple[int, int, int], _Kept], make: Callable[[], _Kept], device: int, stream: int
) -> _Kept:
    key = (device, stream, threading.get_ident() if stream == _PER_THREAD_STREAM else 0)
    found = kept.get(key)
    if found is None:
        if len(kept) >= _MOST_STREAMS:  # most of them have ended by now
            kept.clear()
        found = kept[key] = make()
    return found


class Argument(NamedTuple):
    name: str
    role: str  # "input", "output" or "inout"
    type: str  # as the language spells it
    declaration: str | None  # of a tensor: "bf16[B, 128]"


class _Bound(NamedTuple):
    """A call whose outputs are allocated."""

    call: "_native._Call"
    arrays: list[Any]  # inputs, outputs, inouts
    in_place: list[int]  # which of those are the caller's, and are written
    like: Any  # the first of the caller's
    library: Library


_ERROR_WORKSPACE = 3  # of DfcStatus


class _Memory(threading.local):
    """What a kernel with bound arguments keeps from one call of a thread to the next."""

    def __init__(self, handle: object) -> None:
        self.binding = _native.create_binding(handle)
        self.capsules: list[object] | None = None  # by tensor; None for one that is not bound
        self.workspace_bytes: int | None = None  # that an earlier call needed


def _by_tensor(named: Mapping[str, Any]) -> dict[str, Any]:
    """A list stands for an array of tensors: `w=[a, b]` gives `w.0` and `w.1`."""
    flat: dict[str, Any] = {}
    for name, value in named.items():
        if isinstance(value, list | tuple):
            flat |= _by_tensor({f"{name}.{place}": item for place, item in enumerate(value)})
        else:
            flat[name] = value
    return flat


def _unwrap(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


class Kernel:
    """Call it with its `parameters`, by position or by name: the input tensors, the inouts, the
    scalars and the sizes that no tensor fixes. It returns its `outputs`."""

    def __init__(self, handle: object, name: str) -> None:
        self.name = name
        self.fingerprint, self.traced, tensors, scalars = _native.describe(handle)
        self._handle = handle
        self._tensors = tuple(Argument(*tensor) for tensor in tensors)
        self._input_count = sum(tensor.role == "input" for tensor in self._tensors)
        self._workspaces: dict[tuple[int, int, int], Workspace] = {}
        self._plans: dict[tuple[int, int, int], Plan] = {}
        self.outputs = tuple(tensor for tensor in self._tensors if tensor.role == "output")
        passed = [tensor for tensor in self._tensors if tensor.role != "output"]
        self.parameters = (*passed, *(Argument(*scalar) for scalar in scalars))
        self._array_names = {t.name.partition(".")[0] for t in self._tensors if "." in t.name}
        # Of all that a call would take if nothing were bound: the values that are, and the places
        # of `parameters`.
        self._kept: list[Any] = [None] * len(self.parameters)
        self._places = list(range(len(self.parameters)))
        self._memory: _Memory | None = None
        self._unbound = list(range(len(self._tensors)))  # among the tensors

    def __repr__(self) -> str:
        def listed(arguments: Sequence[Argument]) -> str:
            return ", ".join(f"{a.name}: {a.declaration or a.type}" for a in arguments)

        return f"<dfc.Kernel {self.name}({listed(self.parameters)}) -> ({listed(self.outputs)})>"

    def __call__(
        self,
        /,
        *values: Any,
        out: Any = None,
        workspace: Workspace | None = None,
        plan: Plan | None = None,
        **named: Any,
    ) -> Any:
        """Queues the kernel on the current stream of its arrays' library.

        It returns its one output, a tuple of several, or None. A traced kernel adds its Slots to
        those. `out` is an array, or a sequence or mapping of them; outputs not in it are allocated.
        """
        bound = self._bind(self._arrange(values, named, out))
        return _unwrap(self._launch(bound, workspace, plan))

    def functional(
        self,
        /,
        *values: Any,
        out: Any = None,
        workspace: Workspace | None = None,
        plan: Plan | None = None,
        **named: Any,
    ) -> Any:
        """Like a call, but it changes none of its arguments: the kernel writes to copies of `out`
        and of the inouts. It returns the outputs, and then the new inouts."""
        bound = self._bind(self._arrange(values, named, out), copies=True)
        results = self._launch(bound, workspace, plan)
        outputs = len(self.outputs)
        results[outputs:outputs] = bound.arrays[self._input_count + outputs :]
        return _unwrap(results)

    def _launch(self, bound: _Bound, workspace: Workspace | None, plan: Plan | None) -> list[Any]:
        """Returns the outputs, and a traced kernel's Slots. To measure a graph's workspace takes a
        look at every step, so a binding first tries the size that served its last call."""
        memory = self._memory
        if memory and memory.binding and memory.workspace_bytes is not None:
            try:
                return self._launch_in(memory.workspace_bytes, bound, workspace, plan)
            except _native.Error as error:
                if error.status != _ERROR_WORKSPACE:
                    raise
        return self._launch_in(None, bound, workspace, plan)

    def _launch_in(
        self,
        workspace_bytes: int | None,
        bound: _Bound,
        workspace: Workspace | None,
        plan: Plan | None,
    ) -> list[Any]:
        call, arrays, in_place, like, library = bound
        if in_place and library.immutable:
            name = self._tensors[in_place[0]].name
            raise TypeError(
                f"'{name}' would change in place, but its library's arrays are immutable: "
                f"call {self.name}.functional(...), which returns new arrays"
            )
        results = arrays[self._input_count : self._input_count + len(self.outputs)]
        device, stream = call[3:]
        binding = self._memory and self._memory.binding
        size, trace_size, plan_size, captured = _native.measure(call, binding, workspace_bytes)
        if self._memory:
            self._memory.workspace_bytes = size
        scratch = trace = planned = NO_BLOCK
        if plan_size:
            plan = plan or self._make_plan(call, self._plan_of(device, stream))
            planned = plan._lend(device, captured)
        if size and captured and workspace is None:
            scratch = self._graph_scratch(library, like, device, stream, size)
        elif size:
            workspace = workspace or self._workspace_of(device, stream)
            scratch = workspace._reserve(self._handle, device, stream, size, captured)
        if self.traced:
            trace = (workspace or Workspace())._reserve_trace(device, trace_size, captured)
            results.append(Slots(self._handle, device, trace))

        _native.launch(
            call,
            binding,
            scratch.address,
            scratch.size,
            trace.address,
            trace.size,
            planned.address,
            planned.size,
        )
        for index in in_place:
            library.mark_written(arrays[index])
        if library.waits:
            _native.synchronize(device, stream)
        return results

    def plan(
        self, /, *values: Any, out: Any = None, into: Plan | None = None, **named: Any
    ) -> Plan:
        """Plans a call with these arguments, for `plan=`. It waits for the stream to fetch their
        lengths. A plan that is made `into` an earlier one replaces it for graphs too."""
        bound = self._bind(self._arrange(values, named, out))
        return self._make_plan(bound.call, into or Plan())

    def bind(self, /, **named: Any) -> "Kernel":
        """A kernel that keeps these arguments, and has only the others as its `parameters`."""
        named = self._spread(named)
        places = {p.name: place for p, place in zip(self.parameters, self._places, strict=True)}
        bound = copy.copy(self)
        bound._kept = self._kept.copy()
        for name, value in named.items():
            if name not in places:
                raise TypeError(f"{self.name} has no parameter '{name}', or that is bound already")
            bound._kept[places.pop(name)] = value
        bound.parameters = tuple(p for p in self.parameters if p.name in places)
        bound._places = list(places.values())
        bound._unbound = [i for i in self._unbound if self._tensors[i].name not in named]
        bound._memory = _Memory(self._handle)
        return bound

    def read_checkpoint(self, path: File, like: Any = None) -> dict[str, Any]:
        """The parameters that a graph names under `checkpoint`, from a model's folder, index or
        safetensors file. They are arrays of the library and the GPU of `like`, or else PyTorch's.
        """
        names = [_native.checkpoint_name(self._handle, i) for i in range(len(self._tensors))]
        if not any(names):
            raise TypeError(f"{self.name} names no tensors under 'checkpoint'")
        checkpoint, unbound = Checkpoint(path), set(self.parameters)
        found = [
            (tensor, checkpoint.find(name, tensor.name, tensor.type, str(tensor.declaration)))
            for tensor, name in zip(self._tensors, names, strict=True)
            if name and tensor in unbound
        ]
        if like is None:
            like = importlib.import_module("torch").empty(0, device="cuda")
        library = library_of(like.__class__)
        _, stream = library.locate(like)
        arrays: dict[str, Any] = {}
        inputs: dict[object, Any] = {}  # tied weights are read once
        for tensor, stored in found:
            key = stored if tensor.role == "input" else tensor
            if key not in inputs:
                inputs[key] = library.allocate(like, tensor.type, stored.shape, zeroed=False)
                _native.upload(library.export(inputs[key]), stored.read(), stream)
            arrays[tensor.name] = inputs[key]
        return arrays

    def register(self, name: str | None = None) -> Any:
        """Defines a torch.library operator, "dfc::NAME" unless named, and returns it."""
        if self.traced:
            raise TypeError("an operator cannot return a trace: compile it without --trace")
        if self._array_names or len(self._places) < len(self._kept):
            raise TypeError("an operator takes neither arrays of tensors nor bound arguments")
        from ._operator import define_operator

        return define_operator(self, name)

    def _arrange(self, values: tuple[Any, ...], named: dict[str, Any], out: Any) -> list[Any]:
        """The inputs, the outputs or None for each, the inouts, and then the scalars."""
        if named or len(values) != len(self.parameters):
            values = self._in_order(values, self._spread(named))
        if len(values) < len(self._kept):
            merged = self._kept.copy()
            for place, value in zip(self._places, values, strict=True):
                merged[place] = value
            values = tuple(merged)
        given = (None,) * len(self.outputs) if out is None else self._given_outputs(out)
        return [*values[: self._input_count], *given, *values[self._input_count :]]

    def _bind(self, arguments: list[Any], copies: bool = False) -> _Bound:
        count = len(self._tensors)
        arrays = arguments[:count]
        like, library, device, stream = self._locate(arrays)
        capsules = self._export(arrays, library)
        in_place = [i for i in range(self._input_count, count) if arrays[i] is not None]
        while copies and in_place:
            index = in_place.pop()
            arrays[index] = library.copy(arrays[index])
            capsules[index] = library.export(arrays[index])
        call = (self._handle, capsules, tuple(arguments[count:]), device, stream)
        if None in capsules:
            for index, shape, strides, fully_stored in _native.lay_out(call):
                zeroed = not fully_stored
                arrays[index] = self._allocate(index, library, like, shape, strides, zeroed)
                capsules[index] = library.export(arrays[index])
        return _Bound(call, arrays, in_place, like, library)

    def _make_plan(self, call: "_native._Call", plan: Plan) -> Plan:
        _, _, size, captured = _native.measure(call, None, None)
        if size and captured:
            raise RuntimeError(
                "a plan cannot be made in a capture: make it before, and pass `plan`"
            )
        if size:
            block = plan._reserve(call[3], size)
            _native.plan(call, block.address, block.size)
        return plan

    def _spread(self, named: Mapping[str, Any]) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for name, value in named.items():
            flat |= _by_tensor({name: value}) if name in self._array_names else {name: value}
        return flat

    def _in_order(self, values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        rest = [parameter.name for parameter in self.parameters[len(values) :]]
        if len(values) <= len(self.parameters) and named.keys() == set(rest):
            return (*values, *(named[name] for name in rest))
        faults = [f"'{name}' is unknown or given twice" for name in named if name not in rest]
        faults += [f"'{name}' is missing" for name in rest if name not in named]
        names = ", ".join(parameter.name for parameter in self.parameters)
        raise TypeError(f"{self.name}({names}): {', '.join(faults) or 'too many arguments'}")

    def _given_outputs(self, out: Any) -> Sequence[Any]:
        if hasattr(out, "__dlpack__"):
            out = (out,)
        elif isinstance(out, Mapping):
            named = self._spread(out)
            if named.keys() <= {output.name for output in self.outputs}:
                out = [named.get(output.name) for output in self.outputs]
        if isinstance(out, tuple | list) and len(out) == len(self.outputs):
            return out
        names = ", ".join(output.name for output in self.outputs)
        raise TypeError(f"'out' does not match the outputs of {self.name}: ({names})")

    def _refusal(self, index: int, cause: object) -> TypeError:
        tensor = self._tensors[index]
        return TypeError(f"'{tensor.name}' cannot serve as {tensor.declaration}: {cause}")

    def _locate(self, arrays: list[Any]) -> tuple[Any, Library, int, int]:
        """The first array decides the library, the GPU and the stream."""
        for index, array in enumerate(arrays):
            if array is None and self._tensors[index].role == "output":
                continue
            library = library_of(array.__class__)
            try:
                return array, library, *library.locate(array)
            except (AttributeError, TypeError) as error:
                raise self._refusal(index, error) from None
        raise TypeError(f"{self.name} reads no array that would tell its GPU, so pass `out`")

    def _export(self, arrays: list[Any], library: Library) -> list[object]:
        """A bound array is exported once, unless an export is what orders its library's work."""
        memory = None if library.waits else self._memory
        kept = memory.capsules if memory else None
        capsules: list[object] = kept.copy() if kept else [None] * len(arrays)
        export, tensors = library.export, self._tensors
        try:
            for index in self._unbound if kept else range(len(arrays)):
                array = arrays[index]
                if array is not None or tensors[index].role != "output":
                    capsules[index] = export(array)
        except Exception as error:  # each library has its own
            raise self._refusal(index, error) from error
        if memory and not kept:
            memory.capsules = [None if i in self._unbound else x for i, x in enumerate(capsules)]
        return capsules

    def _allocate(
        self,
        index: int,
        library: Library,
        like: Any,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        zeroed: bool,
    ) -> Any:
        type = self._tensors[index].type
        try:
            if strides is None:
                return library.allocate(like, type, shape, zeroed)
            return library.allocate_strided(like, type, shape, strides, zeroed)
        except (AttributeError, TypeError) as error:
            name = self._tensors[index].name
            raise TypeError(f"'{name}' cannot be allocated: {error}") from error

    def _workspace_of(self, device: int, stream: int) -> Workspace:
        return _of_stream(self._workspaces, Workspace, device, stream)

    def _plan_of(self, device: int, stream: int) -> Plan:
        return _of_stream(self._plans, Plan, device, stream)

    def _graph_scratch(
        self, library: Library, like: Any, device: int, stream: int, size: int
    ) -> Block:
        """Graphs may be replayed on any streams, so each has its own, and resets it each time."""
        address, owner = library.graph_memory(like, size)
        _native.reset(self._handle, device, stream, address, size)
        return Block(address, size, owner)
