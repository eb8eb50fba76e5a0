"""Kernels that stream through memory once, against a copy or a read of as many bytes."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks.measure import Arguments, Job, normal, relative_error, unwritten
from benchmarks.tuned.programs import COLUMNS, REDUCTIONS, RINGS, ROWS, Reduction, Ring

POSITION = 100
MODELS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "softmax": lambda x: x.softmax(1),
    "argmax": lambda x: x.argmax(1).int(),
    "column-sum": lambda x: x.sum(0),
}


def exact(name: str, wanted: torch.Tensor) -> Callable[[Arguments], float]:
    return lambda found: 0.0 if torch.equal(found[name], wanted) else 1.0


def rmsnorm_jobs() -> Iterator[Job]:
    x, gain = normal(ROWS, COLUMNS), normal(COLUMNS)
    wanted = torch.rms_norm(x.float(), [COLUMNS], gain.float(), 1e-6)
    yield Job(
        f"{ROWS} x {COLUMNS}",
        {"x": x, "gain": gain, "y": unwritten(ROWS, COLUMNS)},
        lambda found: relative_error(found["y"], wanted),
        x.nbytes + gain.nbytes,
        copies_bytes=True,
        peers={"torch": torch_rmsnorm},
    )


def torch_rmsnorm(arguments: Arguments) -> Callable[[], None]:
    x, gain = arguments["x"], arguments["gain"]
    return lambda: arguments.update(y=torch.rms_norm(x, [COLUMNS], gain, 1e-6))


def transpose_jobs() -> Iterator[Job]:
    x = normal(ROWS, COLUMNS)
    yield Job(
        f"{ROWS} x {COLUMNS}",
        {"x": x, "y": unwritten(COLUMNS, ROWS)},
        exact("y", x.T),
        x.nbytes,
        copies_bytes=True,
        peers={"torch": lambda arguments: partial(arguments["y"].copy_, arguments["x"].T)},
    )


def ring_jobs(ring: Ring) -> Iterator[Job]:
    layers, big, small, width = ring.layers, ring.big, ring.small, ring.width
    cache = torch.randint(256, (layers, big, width), dtype=torch.uint8, device="cuda")
    window = torch.zeros(layers, small, width, dtype=torch.uint8, device="cuda")
    positions = torch.arange(POSITION - small, POSITION, device="cuda")
    wanted = window.clone()
    wanted[:, positions % small] = cache[:, positions % big]
    yield Job(
        f"{layers} layers",
        {"cache": cache, "window": window, "position": POSITION},
        exact("window", wanted),
        window.nbytes,
        copies_bytes=True,
    )


def reduction_jobs(reduction: Reduction) -> Iterator[Job]:
    x, model = (
        normal(reduction.rows, reduction.columns, dtype=torch.float32),
        MODELS[reduction.kind],
    )
    wanted = model(x)

    def by_torch(arguments: Arguments) -> Callable[[], None]:
        return lambda: arguments.update(y=model(arguments["x"]))

    yield Job(
        f"{reduction.rows} x {reduction.columns}",
        {"x": x, "y": torch.zeros_like(wanted)},
        lambda found: relative_error(found["y"].view(1, -1), wanted.view(1, -1).float()),
        x.nbytes,
        copies_bytes=wanted.shape == x.shape,
        peers={"torch": by_torch},
    )


def jobs_of(name: str) -> Iterator[Job]:
    if name in RINGS:
        return ring_jobs(RINGS[name])
    if name in REDUCTIONS:
        return reduction_jobs(REDUCTIONS[name])
    return {"rmsnorm": rmsnorm_jobs, "transpose": transpose_jobs}[name]()
