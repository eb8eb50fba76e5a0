#!/usr/bin/env python3
"""Times products of bf16 rows with weights of four or eight bits, beside cuBLAS on bf16 weights."""

from collections.abc import Callable, Iterator
from functools import partial

import runner
import torch
from measure import Arguments, Job, normal, relative_error, unwritten
from toolchain import Program

N, K, GROUP = 14336, 4096, 128
FEWEST_COMPUTE_BOUND = 256

PROGRAM = """\
dfc: 1
name: quantized
inputs:
  a: bf16[M, K]
  w: {weights}
  scale: bf16[N, K // GROUP]
outputs:
  c: bf16[M, N]
tasks: {{m: M, n: N}}
axes: {{k: K}}
consts: {{N: 8, K: 128, GROUP: 128}}
stages:
  - map: |
      level[k] = {level}
      c[m, n] = sum(k: a[m, k] * bf16(level[k] * scale[n, k // GROUP]))
"""
PROGRAMS = {
    4: PROGRAM.format(weights="u8[N, K // 2]", level="((w[n, k // 2] >> (k % 2 * 4)) & 15) - 8"),
    8: PROGRAM.format(weights="i8[N, K]", level="w[n, k]"),
}


def widened(w: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    packed = w.dtype == torch.uint8
    levels = torch.stack([w & 15, w >> 4], dim=2).flatten(1).float() - 8 if packed else w.float()
    return (levels * scale.float().repeat_interleave(GROUP, dim=1)).bfloat16()


def jobs(bits: int, rows: int) -> Iterator[Job]:
    a, scale = normal(rows, K), normal(N, K // GROUP)
    w = torch.randint(256, (N, K * bits // 8), dtype=torch.uint8, device="cuda")
    w = w if bits == 4 else w.view(torch.int8)
    wanted = a.float() @ widened(w, scale).float().T
    yield Job(
        f"{rows} x {N} x {K}",
        {"a": a, "w": w, "scale": scale, "c": unwritten(rows, N)},
        lambda found: relative_error(found["c"], wanted),
        a.nbytes + w.nbytes + scale.nbytes,
        operations=2 * rows * N * K if rows >= FEWEST_COMPUTE_BOUND else 0,
    )


def on_wide_weights(arguments: Arguments) -> Callable[[], object]:
    wide = widened(arguments["w"], arguments["scale"])
    return partial(torch.mm, arguments["a"], wide.T, out=arguments["c"])


CASES = {
    f"int{bits}-{rows}": runner.Case(
        Program(text, {"N": N, "K": K, "GROUP": GROUP}, {"M": rows}),
        partial(jobs, bits, rows),
        {"cuBLAS, bf16 weights": on_wide_weights},
    )
    for bits, text in PROGRAMS.items()
    for rows in (1, 16, 64, 256)
}

if __name__ == "__main__":
    runner.main(CASES, runner.parser(__doc__, CASES, default="all").parse_intermixed_args())
