"""The floors of cmd/common/timing/floor.h: the time to only read, or copy, some bytes."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path

import torch


class _Floor(ctypes.Structure):
    _fields_ = (("microseconds", ctypes.c_double), ("variant", ctypes.c_char * 64))


class _Error(ctypes.Structure):
    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * 508))


def _checked(function: Callable[..., int], *arguments: object) -> None:
    error = _Error()
    if function(*arguments, ctypes.byref(error)):
        raise RuntimeError(error.message.decode(errors="replace"))


@functools.cache
def load(library: Path, dependent: bool) -> ctypes.c_void_p:
    """Has the driver compile the kernels. With `dependent`, they use dependent launch."""
    floors = ctypes.c_void_p()
    _checked(ctypes.CDLL(str(library)).floors_open, ctypes.byref(floors), ctypes.c_bool(dependent))
    return floors


@functools.cache
def measure(library: Path, size: int, copy: bool, dependent: bool) -> tuple[float, str]:
    """The microseconds of the best kernel, and which one that is."""
    torch.cuda.synchronize()
    floor = _Floor()
    request = load(library, dependent), ctypes.c_uint64(size), ctypes.c_bool(copy)
    _checked(ctypes.CDLL(str(library)).floors_measure, ctypes.byref(floor), *request)
    return floor.microseconds, floor.variant.decode()
