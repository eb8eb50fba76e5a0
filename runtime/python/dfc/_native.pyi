from typing import TypeAlias

# The kernel, a DLPack capsule for each tensor or None for an open output, the scalars, the GPU's
# number and the stream.
_Call: TypeAlias = tuple[object, list[object], tuple[object, ...], int, int]
# Name, role, type, and a tensor's declaration.
_Argument: TypeAlias = tuple[str, str, str, str | None]

class Error(RuntimeError):
    status: int

def kernel_name(cubin: bytes, index: int, /) -> str | None: ...
def load(cubin: bytes, name: str, host_library: str | None, /) -> object: ...
def describe(kernel: object, /) -> tuple[str, bool, list[_Argument], list[_Argument]]:
    """The fingerprint, whether it is traced, the tensors and the scalars."""

def checkpoint_name(kernel: object, tensor: int, /) -> str | None: ...
def create_binding(kernel: object, /) -> object:
    """What lets a graph's calls skip all that is as in the last; None for a kernel, or if it is
    traced. It serves one thread."""

def upload(capsule: object, contents: bytes, stream: int, /) -> None:
    """Fills a dense array of that many bytes, after the stream's work, and waits."""

def lay_out(call: _Call, /) -> list[tuple[int, tuple[int, ...], tuple[int, ...] | None, bool]]:
    """Of each open output: its index, its shape, any declared strides, and whether the kernel
    provably stores every element."""

def measure(
    call: _Call, binding: object, workspace_bytes: int | None, /
) -> tuple[int, int, int, bool]:
    """The bytes of the workspace, the trace and the plan; and, if any has some, whether it is
    captured. Given `workspace_bytes`, a binding takes the arguments and measures no workspace."""

def plan(call: _Call, buffer: int, size: int, /) -> None:
    """Waits for the stream, and fetches the tensors that planning reads."""

def launch(
    call: _Call,
    binding: object,
    workspace: int,
    workspace_bytes: int,
    trace: int,
    trace_bytes: int,
    plan: int,
    plan_bytes: int,
    /,
) -> None: ...
def allocate(device: int, size: int, /) -> tuple[int, object]:
    """The address and its owner, after whose end the next allocation on that GPU frees it."""

def reset(kernel: object, device: int, stream: int, workspace: int, size: int, /) -> None: ...
def synchronize(device: int, stream: int, /) -> None: ...
def trace_json(kernel: object, device: int, trace: int, size: int, /) -> bytes:
    """Waits for the GPU first."""
