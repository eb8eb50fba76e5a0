"""Products that are written as plain sums, amid other work: each still gets a pipeline."""

import json

import pytest
from harness import EXAMPLES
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


SWEEP = """\
dfc: 1
name: sweep
inputs:
  a: bf16[M, K]
  w: bf16[N, K]
  u: i8[N, K]
  z: f32[N]
  p: bf16[M, 32]
  q: bf16[N, 32]
  depth: i32
outputs:
  c: f32[M]
assume: ["K % 16 == 0"]
tasks: {{m: M}}
axes: {{n: N, k: K, j: depth, r: 32}}
stages:
  - map: |
      s[n] = {scores}
      top = max(n: s[n])
      c[m] = top + log(sum(n: exp(s[n] - top)))
workload: {{M: 70, N: 700, K: 336, depth: 301}}
"""
SCORES = {
    "shallow": "0.5 * sum(r: p[m, r] * q[n, r])",
    "deep": "0.1 * sum(k: a[m, k] * w[n, k]) + z[n]",
    "short_of_the_rows": "0.1 * sum(j: a[m, j] * w[n, j])",
    "widened": "0.01 * sum(k: a[m, k] * bf16(u[n, k]))",
    "normed": "sum(k: bf16(a[m, k] * rsqrt(sum(k: f32(a[m, k]) * a[m, k]))) * w[n, k])",
    "deep_and_shallow": "0.1 * (sum(r: p[m, r] * q[n, r]) + sum(k: a[m, k] * w[n, k]))",
    "two_deep": "0.001 * sum(k: a[m, k] * w[n, k]) * sum(k: a[m, k] * bf16(u[n, k]))",
}


@pytest.mark.parametrize(
    "schedule",
    [
        "multiply=mma.sync sms=3",
        "multiply=wgmma tile.m=128 waves=interwave sms=2",
        "multiply=wgmma orient=swapped copy=cp.async stages=1 reduce=none",
        "pipeline=basic",
    ],
)
@pytest.mark.parametrize("name", SCORES)
def test_a_reduction_along_the_columns_is_right(dfc, device, name, schedule):
    dfc.check(dfc.write(SWEEP.format(scores=SCORES[name])), *pins(schedule), device=device)


@pytest.mark.parametrize("name", SCORES)
def test_a_reduction_along_the_columns_takes_one_pipelined_pass(dfc, name):
    dfc("compile", dfc.write(SWEEP.format(scores=SCORES[name])))
    artifact = json.loads((dfc.folder / "sweep.json").read_text())
    rings = {buffer["ring"] for buffer in artifact["pipeline"]["buffers"]}
    assert "main" in rings if name == "shallow" else "deep" in rings
    loads = [entry["tensor"] for entry in artifact["operations"] if entry["kind"] == "load"]
    assert all(loads.count(tensor) <= 1 for tensor in "wuq")


HEADS = """\
dfc: 1
name: heads
inputs: {{a: "bf16[M, 128]", w: "bf16[3, 96, 128]"}}
outputs: {{c: "f32[M, 3, 96]"}}
tasks: {{m: M, h: 3}}
axes: {{n: 96, j: 48, k: 128}}
stages:
  - map: |
      s[n] = sum(k: a[m, k] * w[h, n, k])
      {body}
workload: {{M: 70}}
"""
REREADINGS = {
    "halves": ("c[m, h, n] = s[n] - 2 * s[(n + 48) % 96]", "registers"),
    "pairs": ("c[m, h, n] = s[n] - 2 * s[n ^ 1]", "registers"),
    "shorter_axis": ("c[m, h, j] = s[j] * s[j + 48]", "registers"),
    "beyond_the_end": ("c[m, h, n] = where(n < 80, s[n + 16], 1)", "registers"),
    "next": ("c[m, h, n] = s[(n + 1) % 96]", "shared memory"),
    "reversed": ("c[m, h, n] = s[95 - n]", "shared memory"),
}


@pytest.mark.parametrize("name", REREADINGS)
def test_a_result_is_reread_in_registers_where_threads_keep_their_own(dfc, device, name):
    body, instruction = REREADINGS[name]
    program = dfc.write(HEADS.format(body=body))
    schedule = pins("multiply=wgmma orient=plain tile.m=64 tile.h=1 warps=4")
    dfc("compile", program, *schedule)
    operations = json.loads((dfc.folder / "heads.json").read_text())["operations"]
    assert {e["instruction"] for e in operations if e["kind"] == "gather"} == {instruction}
    for pinned in (schedule, pins("orient=swapped"), pins("multiply=mma.sync policy=capacity")):
        dfc.check(program, *pinned, device=device)


def test_a_tile_takes_few_heads_where_each_has_many_columns(dfc):
    text = (
        HEADS.format(body=REREADINGS["halves"][0])
        .replace("3, 96", "32, 96")
        .replace("h: 3", "h: 32")
        .replace("128", "4096")
    )
    dfc("compile", dfc.write(text.replace("M: 70", "M: 4096")))
    tiles = json.loads((dfc.folder / "heads.json").read_text())["schedule"]["tiles"]
    assert tiles["h"]["size"] <= 2 and tiles["m"]["size"] >= 128


def test_a_depthwise_sum_of_chosen_taps_stays_off_the_tensor_cores(dfc):
    program = dfc.write("""\
        dfc: 1
        name: taps
        consts: {C: 1024}
        inputs: {x: "bf16[T, C]", old: "bf16[3, C]", weight: "bf16[C, 4]"}
        outputs: {y: "bf16[T, C]"}
        tasks: {t: T, c: C}
        axes: {w: 4}
        stages:
          - map: |
              tap[w] = where(t + w >= 3, x[t + w - 3, c], old[t + w, c])
              y[t, c] = sum(w: tap[w] * weight[c, w])
        workload: {T: 8192}
        """)
    assert "mma" not in dfc("explain", program).stdout


def test_a_small_workload_is_not_called_slow(dfc):
    assert "times as long" not in dfc("compile", EXAMPLES / "gemm.yaml", "-o", "out").stderr
