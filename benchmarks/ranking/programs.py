"""The cases, and their programs. This needs no PyTorch."""

from dataclasses import dataclass

from benchmarks.toolchain import Program
from benchmarks.tuned.programs import VOCABULARY

PLACES = """\
dfc: 1
name: places
consts: {FIRST: 0}
inputs:
  x: f32[R, N]
outputs:
  value: f32[R, K]
  position: i32[R, K]
tasks: {r: R}
axes: {t: N, j: K}
stages:
  - map: |
      value[r, j] = topk(t: x[r, t], FIRST + j)
      position[r, j] = argtopk(t: x[r, t], FIRST + j)
"""


@dataclass(frozen=True)
class Ranking:
    rows: int
    columns: int
    places: int
    first: int = 0
    with_positions: bool = True

    def program(self) -> Program:
        lines = PLACES.splitlines(keepends=True)
        text = "".join(line for line in lines if self.with_positions or "position" not in line)
        defines = {"N": self.columns, "K": self.places, "FIRST": self.first}
        return Program(text, defines, {"R": self.rows})


RANKINGS = {
    "sort": Ranking(4096, 4096, 4096, with_positions=False),
    "argsort": Ranking(4096, 4096, 4096),
    "argsort-long": Ranking(64, VOCABULARY, VOCABULARY),
    "top-50": Ranking(64, VOCABULARY, 50),
    "top-2048": Ranking(64, VOCABULARY, 2048),
    "median": Ranking(64, VOCABULARY, 1, VOCABULARY // 2, with_positions=False),
}
