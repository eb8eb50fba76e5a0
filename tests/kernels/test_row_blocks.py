"""One read of a large tensor serves both its rows and its columns."""

import pytest
from harness import edited

ROWS_AND_COLUMNS = """\
dfc: 1
name: both
inputs: {x: "f32[M, 512]", gain: "f32[512]"}
outputs: {rows: "f32[M]", y: "f32[M, 512]"}
inouts: {columns: "f32[512]"}
tasks: {i: M}
axes: {j: 512}
stages:
  - map: |
      total = sum(j: x[i, j] * gain[j])
      rows[i] = total
      y[i, j] = x[i, j] - total
      columns[j] += x[i, j]
workload: {M: 65536}
"""
EXTREMES = """\
dfc: 1
name: both
inputs: {x: "f32[M, N]"}
outputs: {rows: "f32[M]", columns: "f32[N]"}
axes: {i: M, j: N}
stages:
  - map: |
      rows[i] = min(j: x[i, j])
      columns[j] = max(i: x[i, j])
workload: {M: 16384, N: 4096}
"""
BATCHED = edited(
    ROWS_AND_COLUMNS.replace("[i", "[b, i").replace("[M", "[B, M"),
    ("{i: M}", "{b: B, i: M}"),
    ("M: 65536", "B: 8, M: 8192"),
)
PROGRAMS = {
    "added": (ROWS_AND_COLUMNS, {}),
    "late_start": (edited(ROWS_AND_COLUMNS, ("{i: M}", "{i: 5 .. M}")), {}),
    "guarded": (edited(ROWS_AND_COLUMNS, ("- total", "- total if total > 0")), {}),
    "extremes": (EXTREMES, {"N": 301}),
    "batched": (BATCHED, {"B": 3}),
}


@pytest.mark.parametrize("rows", [0, 7, 203])
@pytest.mark.parametrize("name", PROGRAMS)
def test_one_nest_reads_the_tensor(dfc, compiler, device, name, rows):
    text, sizes = PROGRAMS[name]
    program = dfc.write(text)
    compiler.compile(program, "-o", "out")
    nests = compiler.artifact("out/both.json")["nests"]["kernels"]
    assert sum("x" in nest["reads"] for nest in nests) == 1
    dfc.check_call(program, {"M": rows, **sizes}, device=device)


def test_rows_of_an_open_length_fit_in_registers(dfc, compiler, device):
    text = """
        dfc: 1
        name: both
        inputs: {x: "bf16[R, D]", g: "bf16[R, D]", w: "f32[D]"}
        outputs: {dx: "bf16[R, D]", dw: "f32[D]"}
        axes: {r: R, d: D}
        stages:
          - map: |
              s[r] = rsqrt(sum(d: x[r, d] * x[r, d]) / D + 1e-6)
              c[r] = sum(d: g[r, d] * w[d] * x[r, d]) / D
              dx[r, d] = s[r] * (g[r, d] * w[d] - x[r, d] * s[r] * s[r] * c[r])
              dw[d] = sum(r: g[r, d] * x[r, d] * s[r])
        workload: {R: 16384, D: 1024}
    """
    program = dfc.write(text)
    compiler.compile(program, "-o", "out")
    assert compiler.artifact("out/both.json")["resources"]["spill_bytes"] == 0
    dfc.check_call(program, {"R": 45, "D": 203}, device=device)
