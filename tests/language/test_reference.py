"""The reference evaluator: its results against NumPy, and the faults that it reports."""

import numpy as np
import pytest
from harness import EXAMPLES, assert_close
from programs import assert_matches, every_case

TEMPLATE = """\
dfc: 1
name: small
inputs:
  x: f32[4]
outputs:
  y: f32[4]
inouts:
  z: f32[4]
tasks:
  i: 4
axes:
  d: 4
  far: {far}
stages:
  - map: |
"""


def small_program(dfc, *lines, far=1):
    return dfc.write(TEMPLATE.format(far=far) + "".join(f"      {line}\n" for line in lines))


@every_case
def test_results_agree_with_numpy(dfc, case):
    assert_matches(case.model, *dfc.run_workload(dfc.write(case.text), *case.options))


@pytest.mark.parametrize(
    ("lines", "line", "message"),
    [
        (["y[i] = x[i + 1]"], 16, "`x[4]` is read, outside the shape [4], in the task i = 3"),
        (
            ["y[i] = sum(d: x[d - i])"],
            16,
            "`x[-1]` is read, outside the shape [4], in the task i = 1",
        ),
        (["y[i - 1] = x[i]"], 16, "`y[-1]` is written, outside the shape [4], in the task i = 0"),
        (["y[i // 2] = x[i]"], 16, "`y[0]` is stored twice, in the task i = 1"),
        (["y[d % 2] = x[d] if i == 2"], 16, "`y[0]` is stored twice, in the task i = 2"),
        (["z[i] = 1", "z[i] += 1"], 17, "`z[0]` is stored and also gets +="),
        (["z[i] += 1", "z[i] = 1"], 17, "`z[0]` is stored and also gets +="),
        (["z[i] += 1", "y[i] = z[i]"], 17, "`z[0]` is read and also gets +="),
        (["y[i] = z[i]", "z[i] += 1"], 17, "`z[0]` is read and also gets +="),
        (["z[i] = z[3]"], 16, "`z[3]` is read by one task and stored by another"),
        (["z[i] = z[0]"], 16, "`z[0]` is read by one task and stored by another"),
        (["z[i] = sum(d: z[d]) if i == 0", "y[i] = sum(d: z[d])"], 16, "stored by another"),
    ],
)
def test_a_fault_is_reported_at_its_line(dfc, lines, line, message):
    path = dfc.folder / "out.safetensors"
    errors = dfc("run", small_program(dfc, *lines), "--device=ref", "--outputs", path, status=1)
    assert f"program.yaml:{line}:" in errors.stderr
    assert message in errors.stderr
    assert not path.exists()


def test_an_extent_from_data_is_limited(dfc):
    program = small_program(dfc, "y[i] = sum(far: x[i])", far="i << 30")
    assert "must be below 2^30" in dfc("run", program, "--device=ref", status=1).stderr


def test_shared_values_are_computed_once(dfc):
    """Without a memory of its values, this would take 3^60 steps."""
    lines = ["v0[d] = x[d]"]
    lines += [
        f"v{n + 1}[d] = (v{n}[d] + v{n}[(d + 1) % 4] + max(d: v{n}[d])) / 3" for n in range(60)
    ]
    inputs, outputs = dfc.run_workload(small_program(dfc, *lines, "y[i] = v60[i]"))
    wanted = inputs["x"].values
    for _ in range(60):
        wanted = (wanted + np.roll(wanted, -1) + wanted.max()) / 3
    assert_close(outputs["y"], wanted)


def test_long_sums_lose_nothing(dfc):
    """In f32 this sum would stall at 2^24."""
    program = small_program(dfc, "y[i] = sum(far: where(far == 0, 16777216.0, 1.0))", far=1001)
    assert dfc.run(program)["y"].values.tolist() == [2**24 + 1000] * 4


def test_run_shows_the_start_of_each_result(dfc):
    shown = dfc("run", EXAMPLES / "transpose.yaml", "--device=ref", "--arg", "x[i, j]=i").stdout
    assert shown == "y: bf16[136, 200] = 0 1 2 3 4 5 ...\n"
