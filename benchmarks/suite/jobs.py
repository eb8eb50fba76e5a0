"""Makes a case of the suite into a job: its data, its right answer, its peers and its limit."""

import functools
import importlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import cast

import torch

from benchmarks.measure import Arguments, Contender, Job, bytes_of, clone, tensors_of
from benchmarks.suite.sizes import SHAPES, Sizes

TOLERANCE = 2e-2
LAUNCH_MICROSECONDS = 2.1
OPERATIONS_PER_SECOND = 800e12
# Of the best kernel that only reads.
H100_BYTES_PER_SECOND, H200_BYTES_PER_SECOND = 3.24e12, 4.71e12


def load(name: str) -> ModuleType:
    return importlib.import_module(f"benchmarks.suite.cases.{name}")


def tolerance(case: ModuleType) -> float:
    return getattr(case, "TOLERANCE", TOLERANCE)


def truth(case: ModuleType, z: Sizes, inputs: Arguments) -> Arguments:
    """The outputs and new inouts. Unless the case says otherwise, they are its peer's in f32."""
    given = clone(inputs)
    if hasattr(case, "truth"):
        return dict(case.truth(z, **given))
    widened = {name: x.float() for name, x in tensors_of(given).items() if x.is_floating_point()}
    return dict(case.peer(z, **given | widened))


def tensor_error(found: torch.Tensor, wanted: torch.Tensor) -> float:
    """The relative L2 error; for integers, the share of the elements that differ."""
    found = found.reshape(wanted.shape)
    if not found.is_floating_point():
        return float((found != wanted).float().mean())
    found, wanted = found.float(), wanted.float()
    distance = torch.where(found == wanted, 0, found - wanted).norm()
    relative = float(distance / wanted.nan_to_num(0, 0, 0).norm().clamp(min=1e-30))
    return math.inf if math.isnan(relative) else relative


def error(wanted: Arguments, found: Arguments) -> float:
    return max(tensor_error(found[name], tensor) for name, tensor in wanted.items())


def peers(case: ModuleType, z: Sizes, names: list[str]) -> dict[str, Contender]:
    def eager(inputs: Arguments) -> object:
        with torch.no_grad():
            return case.peer(z, **inputs)

    @functools.cache  # even wrapping a function takes seconds
    def wrapped() -> Callable[[Arguments], object]:
        return cast(Callable[[Arguments], object], torch.compile(eager, dynamic=False))

    def compiled(inputs: Arguments) -> object:
        return wrapped()(inputs)

    def bind(peer: Callable[[Arguments], object], arguments: Arguments) -> Callable[[], None]:
        inputs = {name: arguments[name] for name in names}
        # The results are kept, so that each copy's have memory of their own, as dfc's do.
        return lambda: arguments.update(results=peer(inputs))

    if not hasattr(case, "peer"):
        return {}
    if not getattr(case, "COMPILE", True):
        return {"eager": partial(bind, eager)}
    return {"eager": partial(bind, eager), "compiled": partial(bind, compiled)}


def limit_microseconds(case: ModuleType, size: int, operations: int) -> float:
    on_h200 = "H200" in torch.cuda.get_device_name()
    memory = size / (H200_BYTES_PER_SECOND if on_h200 else H100_BYTES_PER_SECOND)
    arithmetic = operations / getattr(case, "RATE", OPERATIONS_PER_SECOND)
    return LAUNCH_MICROSECONDS + 1e6 * max(memory, arithmetic)


def jobs_of(name: str, allocate: Callable[[Arguments], Arguments]) -> Iterator[Job]:
    """`allocate` gives outputs of zeros, of the types and shapes that the program declares."""
    case, z = load(name), SHAPES[name].full
    with torch.device("cuda"):
        torch.backends.cudnn.allow_tf32 = False
        inputs = case.make(z)
        wanted = truth(case, z, inputs)
        torch.backends.cudnn.allow_tf32 = True
    outputs = allocate({**z, **inputs})
    inouts = {name: inputs[name] for name in wanted if name in inputs}
    size = bytes_of(inputs) + bytes_of(outputs) + bytes_of(inouts)
    size = case.bytes_moved(z, **inputs) if hasattr(case, "bytes_moved") else size
    operations = case.operations(z) if hasattr(case, "operations") else 0
    yield Job(
        "",
        {**z, **inputs, **outputs},
        partial(error, wanted),
        size,
        operations=operations,
        peers=peers(case, z, list(inputs)),
        tolerance=tolerance(case),
        limit_microseconds=limit_microseconds(case, size, operations),
        repeatable=not inouts,
        checks_peers=False,
    )
