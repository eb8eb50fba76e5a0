#!/usr/bin/env python3
"""Times kernels that stream through memory once, against a copy or a read of as many bytes."""

from collections.abc import Callable, Iterator
from functools import partial

import runner
import torch
from measure import Arguments, Job, normal, relative_error, unwritten
from toolchain import Program, example

ROWS, COLUMNS = 16384, 8192
RING_BYTES = 1 << 28
POSITION = 100
VOCABULARY = 128256

ROW_PROGRAM = """\
dfc: 1
name: rows
inputs: {{x: "f32[R, N]"}}
outputs: {{y: "{output}"}}
tasks: {{{task}}}
axes: {{{axis}}}
stages:
  - map: |
      {body}
"""
SOFTMAX = ROW_PROGRAM.format(
    output="f32[R, N]",
    task="r: R",
    axis="t: N",
    body="e[t] = exp(x[r, t] - max(t: x[r, t]))\n      y[r, t] = e[t] / sum(t: e[t])",
)
ARGMAX = ROW_PROGRAM.format(
    output="i32[R]", task="r: R", axis="t: N", body="y[r] = argmax(t: x[r, t])"
)
COLUMN_SUM = ROW_PROGRAM.format(
    output="f32[N]", task="t: N", axis="r: R", body="y[t] = sum(r: x[r, t])"
)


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
    )


def torch_rmsnorm(arguments: Arguments) -> Callable[[], None]:
    x, gain = arguments["x"], arguments["gain"]
    return lambda: arguments.update(y=torch.rms_norm(x, [COLUMNS], gain, 1e-6))


def transpose_jobs() -> Iterator[Job]:
    x = normal(ROWS, COLUMNS)
    arguments = {"x": x, "y": unwritten(COLUMNS, ROWS)}
    yield Job(f"{ROWS} x {COLUMNS}", arguments, exact("y", x.T), x.nbytes, copies_bytes=True)


def ring_jobs(layers: int, big: int, small: int, width: int) -> Iterator[Job]:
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


def ring_case(big: int, small: int, width: int, dependent: bool = False) -> runner.Case:
    """With enough layers to be far larger than the L2 cache."""
    layers = RING_BYTES // (small * width)
    text = example("ring_copy", {} if dependent else {"pdl: true": "pdl: false"})
    return runner.Case(
        Program(text, {"LAYERS": layers, "BIG": big, "SMALL": small, "F": width}),
        partial(ring_jobs, layers, big, small, width),
    )


def row_case(
    text: str, rows: int, columns: int, model: Callable[[torch.Tensor], torch.Tensor]
) -> runner.Case:
    def jobs() -> Iterator[Job]:
        x = normal(rows, columns, dtype=torch.float32)
        wanted = model(x)
        yield Job(
            f"{rows} x {columns}",
            {"x": x, "y": torch.zeros_like(wanted)},
            lambda found: relative_error(found["y"].view(1, -1), wanted.view(1, -1).float()),
            x.nbytes,
            copies_bytes=wanted.shape == x.shape,
        )

    def by_torch(arguments: Arguments) -> Callable[[], None]:
        return lambda: arguments.update(y=model(arguments["x"]))

    return runner.Case(Program(text, {"N": columns}, {"R": rows}), jobs, {"torch": by_torch})


CASES = {
    "rmsnorm": runner.Case(
        Program(example("rmsnorm"), {"D": COLUMNS}, {"ROWS": ROWS}),
        rmsnorm_jobs,
        {"torch": torch_rmsnorm},
    ),
    "transpose": runner.Case(
        Program(example("transpose"), workload={"M": ROWS, "N": COLUMNS}),
        transpose_jobs,
        {"torch": lambda arguments: partial(arguments["y"].copy_, arguments["x"].T)},
    ),
    "softmax": row_case(SOFTMAX, ROWS, 4096, lambda x: x.softmax(1)),
    "softmax-long": row_case(SOFTMAX, 256, VOCABULARY, lambda x: x.softmax(1)),
    "argmax": row_case(ARGMAX, 256, VOCABULARY, lambda x: x.argmax(1).int()),
    "column-sum": row_case(COLUMN_SUM, ROWS, 4096, lambda x: x.sum(0)),
    "ring-576": ring_case(266, 138, 576),
    "ring-576-pdl": ring_case(266, 138, 576, dependent=True),
    "ring-2048": ring_case(145, 17, 2048),
    "ring-5120": ring_case(145, 17, 5120),
}

if __name__ == "__main__":
    runner.main(CASES, runner.parser(__doc__, CASES, default="all").parse_intermixed_args())
