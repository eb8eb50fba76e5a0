"""Which indices a program calls tasks, and how it cuts them up, does not decide its speed."""

import json
import re

import pytest
from harness import EXAMPLES, edited, settings
from schedules import pins

DECODE = (EXAMPLES / "gqa_decode.yaml").read_text()
CALL = ["-DHKV=2", "-DD=64", *settings("--arg", {"B": 3, "length": [400, 0, 33]})]


def with_heads_as_axes():
    head, rest = DECODE.split("stages:")
    rest = re.sub(r"\b(m|l|top|keep|wl|wr)\b", r"\1[h, g]", rest)
    rest = re.sub(r"\b([spo])\[", r"\1[h, g, ", rest)
    head = edited(head, ("  h: HKV\n  g: G\naxes:\n", "axes:\n  h: HKV\n  g: G\n"))
    return f"{head}stages:{rest}"


def page_by_page():
    text = re.sub(r"\b([sp])\[t\]", r"\1[t, u]", DECODE).replace("(t: ", "(t, u: ")
    text = text.replace("t % PAGE", "u").replace("t // PAGE", "t")
    return edited(
        text,
        ("  t: length[b]", "  t: (length[b] + PAGE - 1) // PAGE\n  u: PAGE"),
        ("s[t, u] = scale", "raw[t, u] = scale"),
        ("top = ", "s[t, u] = where(t * PAGE + u < length[b], raw[t, u], -inf)\n        top = "),
    )


DECODES = {"heads_as_axes": with_heads_as_axes(), "page_by_page": page_by_page()}


def artifact(dfc, program):
    dfc("compile", program, "-o", "out")
    (path,) = (dfc.folder / "out").glob("*.json")
    return json.loads(path.read_text())


def buffered(found):
    return {buffer["tensor"] for buffer in found["pipeline"]["buffers"]}


@pytest.mark.parametrize("schedule", ["sms=5", "reduce=tree", "multiply=wgmma"])
@pytest.mark.parametrize("name", DECODES)
def test_decode_is_right(dfc, device, name, schedule):
    dfc.check(dfc.write(DECODES[name]), *CALL, *pins(schedule), device=device)


@pytest.mark.parametrize("name", DECODES)
def test_decode_is_pipelined_and_split(dfc, name):
    found = artifact(dfc, dfc.write(DECODES[name]))
    assert buffered(found) == {"k", "v"}
    assert found["scheduler"]["selected"] == "device.capacity.sliced"


PRODUCT = """\
dfc: 1
name: product
consts: {{S: 1024, N: 128, K: 2048, R: 1024}}
inputs: {{a: "bf16[2, S, K]", w: "bf16[12, N, K]"}}
outputs: {{c: "bf16[2, 12, S, N]"}}
tasks: {{b: 2, s: S}}
axes: {{h: 12, n: N, j: 2, k: K, r: R}}
stages:
  - map: |
      {body}
"""
PRODUCTS = {
    "heads_as_axes": "c[b, h, s, n] = sum(k: a[b, s, k] * w[h, n, k])",
    "gate_as_an_axis": """x[h, n, j] = sum(k: a[b, s, k] * w[(h + j) % 12, n, k])
      c[b, h, s, n] = sigmoid(x[h, n, 0]) * x[h, n, 1]""",
    "two_depths": """x[h, n] = sum(k: a[b, s, k] * w[h, n, k])
      c[b, h, s, n] = x[h, n] + sum(r: a[b, s, r] * w[11 - h, n, r])""",
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_gets_a_large_tile_and_a_pipeline(dfc, device, name):
    program = dfc.write(PRODUCT.format(body=PRODUCTS[name]))
    found = artifact(dfc, program)
    assert buffered(found) == {"a", "w"} and found["schedule"]["tiles"]["s"]["size"] >= 128
    dfc.check(program, "-DS=40", "-DN=24", "-DK=208", "-DR=144", device=device)


FEW_TASKS = """\
dfc: 1
name: few_tasks
consts: {{D: 1024}}
inputs: {{x: "bf16[T, D]", w: "bf16[3, D, D]", first: "i32[4]"}}
inouts: {{y: "f32[T, D]"}}
tasks: {{b: 3}}
axes: {{t: "first[b] .. first[b + 1]", d: D, k: D}}
stages:
  - map: "{body}"
workload: {{T: 9000, first: [0, 5000, 5000, 9000]}}
"""
LARGE_TASKS = {
    "copy": "y[t, d] = x[t, d] + b",
    "in_place": "y[t, d] = 2 * y[t, d]",
    "norm": "y[t, d] = x[t, d] * rsqrt(sum(d: x[t, d] * x[t, d]))",
    "pool": "y[b, d] = sum(t: x[t, d])",
    "product": "y[t, d] = sum(k: x[t, k] * w[b, d, k])",
}


@pytest.mark.parametrize("name", LARGE_TASKS)
def test_a_few_large_tasks_spread_over_the_gpu(dfc, device, name):
    program = dfc.write(FEW_TASKS.format(body=LARGE_TASKS[name]))
    plan = artifact(dfc, program)["plan"]
    assert plan["pieces"] >= 100
    dfc.check(program, "-DD=64", "--arg=T=2000", "--arg=first=[0, 1500, 1500, 1999]", device=device)


def test_a_host_plan_keeps_a_ragged_axis_within_its_task(dfc, device):
    program = dfc.write(FEW_TASKS.format(body=LARGE_TASKS["copy"]))
    dfc.check(program, "-DD=64", *pins("plan=host"), device=device)


def test_points_that_read_what_others_overwrite_stay_in_one_task(dfc, device):
    program = dfc.write(FEW_TASKS.format(body="y[t, d] = y[max(t - 1, first[b]), d]"))
    dfc.check(program, "-DD=64", device=device)
