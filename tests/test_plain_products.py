"""Products that are written as plain sums, amid other work: each still gets a pipeline."""

import json

import pytest
from schedules import pins

PROGRAM = """\
dfc: 1
name: plain
inputs:
  a: {element}[M, 384]
  w: {element}[N, 384]
  u: {element}[N, 24, 384]
  gain: f32[384]
outputs:
  c: f32[M, N]
tasks: {{m: M, n: N}}
axes: {{k: 384, h: 24}}
stages:
  - map: |
      {body}
workload: {{M: 70, N: 90}}
"""
NORMED = """r = rsqrt(sum(k: f32(a[m, k]) * a[m, k]) / 384)
      x[k] = bf16(a[m, k] * r * gain[k])
      """
BODIES = {
    "after_a_norm": ("bf16", NORMED + "c[m, n] = sum(k: x[k] * w[n, k])"),
    "two_after_a_norm": (
        "bf16",
        NORMED + "c[m, n] = sum(k: x[k] * w[n, k]) * sum(k: x[k] * u[n, 0, k]) + r",
    ),
    "before_another_pass": (
        "bf16",
        NORMED + "s = sum(k: x[k] * w[n, k])\n      c[m, n] = max(k: s * gain[k])",
    ),
    "under_a_reduction": (
        "bf16",
        "c[m, n] = sum(h: gain[h] * max(sum(k: a[m, k] * u[n, h, k]), 0))",
    ),
    "read_elsewhere": (
        "f16",
        "s[h] = sum(k: a[m, k] * u[n, h, k])\n      c[m, n] = max(h: s[h] - s[23 - h])",
    ),
    "of_integers": ("i8", "c[m, n] = sum(k: a[m, k] * w[n, k])"),
}


def write(dfc, name):
    element, body = BODIES[name]
    return dfc.write(PROGRAM.format(element=element, body=body))


@pytest.mark.parametrize("multiply", ["mma.sync", "wgmma"])
@pytest.mark.parametrize("name", BODIES)
def test_it_is_right(dfc, device, name, multiply):
    dfc.check(write(dfc, name), *pins(f"multiply={multiply} tile.k=32"), device=device)


@pytest.mark.parametrize("name", BODIES)
def test_it_is_pipelined(dfc, name):
    dfc("compile", write(dfc, name))
    buffers = json.loads((dfc.folder / "plain.json").read_text())["pipeline"]["buffers"]
    assert {"w", "u"} & {buffer["tensor"] for buffer in buffers}


@pytest.mark.parametrize("policy", ["cyclic", "capacity", "cluster_local"])
def test_integers_stay_in_the_accumulators_and_keep_their_sign(dfc, device, policy):
    program, schedule = write(dfc, "of_integers"), pins(f"multiply=wgmma tile.k=64 policy={policy}")
    sums = dfc.run(program, *schedule, "--arg=a=-128", "--arg=w=127", device=device)["c"]
    assert (sums.values == -128 * 127 * 384).all()
    dfc("compile", program, *schedule)
    assert json.loads((dfc.folder / "plain.json").read_text())["pipeline"]["overlap"] != "none"
