"""A job: one call's data on the GPU, its right answer, and the peers that do the same work."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

TOLERANCE = 1e-2

Arguments = dict[str, Any]
# Given one copy of the arguments, returns what queues a call. That may replace an output.
Contender = Callable[[Arguments], Callable[[], object]]


@dataclass
class Job:
    name: str
    arguments: Arguments
    error: Callable[[Arguments], float]  # of the results
    bytes: int  # that it must read; with a limit, that it must read or write
    copies_bytes: bool = False  # it writes as much as it reads, so its floor is a copy
    operations: int = 0  # floating-point, if they may be what bounds it
    peers: Mapping[str, Contender] = field(default_factory=dict)
    tolerance: float = TOLERANCE
    limit_microseconds: float | None = None  # stands in for a measured floor
    repeatable: bool = True  # `error` holds after any number of calls, not only after one
    checks_peers: bool = True
    peers_search: bool = False  # a peer's first call times kernels, so it needs the GPU alone


def relative_error(found: torch.Tensor, wanted: torch.Tensor) -> float:
    """The worst relative L2 error among the slices along the first dimension; inf for a NaN."""
    wanted = wanted.flatten(1)
    distance = (found.flatten(1).float() - wanted).norm(dim=1)
    errors = distance / wanted.norm(dim=1).clamp(min=1e-30)
    return float(errors.nan_to_num(nan=math.inf, posinf=math.inf).max())


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    drawn = torch.bfloat16 if dtype.itemsize == 1 else dtype
    return torch.randn(shape, dtype=drawn, device="cuda").to(dtype)


def unwritten(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.full(shape, math.nan, dtype=dtype, device="cuda")


def tensors_of(arguments: Arguments) -> dict[str, torch.Tensor]:
    return {name: x for name, x in arguments.items() if isinstance(x, torch.Tensor)}


def bytes_of(arguments: Arguments) -> int:
    return sum(x.nbytes for x in tensors_of(arguments).values())


def clone(arguments: Arguments) -> Arguments:
    return arguments | {name: x.clone() for name, x in tensors_of(arguments).items()}
