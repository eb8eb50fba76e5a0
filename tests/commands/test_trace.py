"""Trace ranges, `dfc trace` and its JSON."""

import itertools
import json
import re
from collections import defaultdict

import pytest
import tensors
from harness import EXAMPLES, FEATURES, assert_close, edited
from traces import Trace

SINGLE = """\
dfc: 1
name: single
inputs:
  x: f32[64]
outputs:
  y: f32[64]
axes:
  d: 64
stages:
  - map: |
      with trace("answer", payload=42):
        y[d] = 2 * x[d]
"""

STEPS = """\
dfc: 1
name: steps
inputs:
  x: f32[4]
outputs:
  y: f32[4]
axes:
  t: 4
stages:
  - partial:
      over: t
      step: 1
      state:
        total: 0
      body: |
        with trace("step", lane="compute", payload=t):
          total = total + x[t]
          y[t] = total
"""

# A range in every kind of stage, and one around them all. The long rows are split.
RAGGED = """\
dfc: 1
name: ragged
inputs:
  x: f32[B, T]
  length: i32[B]
outputs:
  y: f32[B]
tasks:
  b: B
axes:
  t: length[b]
stages:
  - map: |
      trace_begin("row", payload=length[b])
      with trace("before", payload=b):
        scale = 1 / max(length[b], 1)
  - partial:
      over: t
      state:
        total: 0
      body: |
        with trace("chunk", payload=b * T + begin(t)):
          total = total + sum(t: x[b, t])
  - reduce: |
      with trace("add", lane="merging", payload=b):
        total = left.total + right.total
  - finalize: |
      with trace("after", payload=b):
        y[b] = total * scale
      trace_end("row")
workload:
  T: 200000
  length: [200000, 0, 1, 229, 70001]
"""
LENGTHS = [200000, 0, 1, 229, 70001]


def without_marks(program):
    """Its `with` blocks are indented by two."""
    lines, depth = [], None
    for line in program.splitlines(keepends=True):
        indent = len(line) - len(line.lstrip())
        depth = depth if depth is not None and indent > depth else None
        if "with trace" in line:
            depth = indent
        elif "trace_" not in line:
            lines.append(line if depth is None else line[2:])
    return "".join(lines)


def tile_size(dfc, program, index, *options):
    dfc("compile", program, "--trace", "-o", "out", *options)
    artifact = json.loads(next((dfc.folder / "out").glob("*.json")).read_text())
    return artifact["schedule"]["tiles"][index]["size"]


@pytest.mark.parametrize("payload", [42, -7, 2**40 + 1])
def test_a_constant_payload_decodes_to_one_slice(dfc, device, payload):
    trace = Trace(dfc, dfc.write(edited(SINGLE, ("42", str(payload)))), device=device)
    assert trace.payloads("answer") == [payload]
    assert trace.named("answer")[0]["cat"] == "program"


def test_a_fold_of_four_steps_gives_its_indices(dfc, device):
    assert Trace(dfc, dfc.write(STEPS), device=device).payloads("step") == [0, 1, 2, 3]


@pytest.mark.parametrize("warps", [1, 8])
def test_each_task_tile_has_one_slice_with_its_first_task(dfc, device, warps):
    options = ["--schedule", f"warps={warps}", "--schedule", "tile.r=8", "--arg", "R=333"]
    trace = Trace(dfc, FEATURES / "traced.yaml", *options, device=device)
    assert sorted(trace.payloads("total")) == list(range(0, 333, 8))
    assert len(trace.named("store")) == len(trace.named("total"))
    assert all("payload" not in event["args"] for event in trace.named("store"))
    trace.assert_tracks_nest_and_are_named()


def test_a_split_fold_marks_each_tile_and_chunk_once(dfc, device):
    program = dfc.write(RAGGED)
    trace = Trace(dfc, program, device=device)
    chunk = tile_size(dfc, program, "t")
    assert sorted(trace.payloads("chunk")) == [
        row * 200000 + t for row, length in enumerate(LENGTHS) for t in range(0, length, chunk)
    ]
    assert sorted(trace.payloads("before")) == sorted(trace.payloads("after")) == [0, 1, 2, 3, 4]
    assert sorted(trace.payloads("row")) == sorted(LENGTHS)

    parts = defaultdict(list)
    for event in trace.named("item"):
        if event["args"]["lane"] == "compute warps":
            parts[event["args"]["payload"]].append((event["args"]["from"], event["args"]["to"]))
    for row, length in enumerate(LENGTHS):
        edges = [0, *itertools.chain(*sorted(parts[row])), length]
        assert edges[::2] == edges[1::2]
    split = [row for row in sorted(parts) if len(parts[row]) > 1]
    assert 0 in split
    assert sorted(trace.payloads("add")) == split
    trace.assert_tracks_nest_and_are_named()


def test_a_range_holds_the_work_of_its_lines_and_no_other(dfc):
    """The emulator's clock runs while a warp waits for the others, as in a sum over all warps."""
    program = edited(
        SINGLE,
        ("64", "4096"),
        ('with trace("answer", payload=42):', 'total = sum(d: x[d])\n      with trace("none"):'),
        (
            "y[d] = 2 * x[d]",
            'one = 1\n      with trace("max"):\n        top = max(d: x[d] * total)',
        ),
    )
    trace = Trace(dfc, dfc.write(program + "      y[d] = top + one\n"), "--schedule", "warps=4")
    assert 10 * trace.named("none")[0]["dur"] < trace.named("max")[0]["dur"]


ACCUMULATED = """\
dfc: 1
name: folded
inputs: {a: "f32[64, 512]", b: "f32[512, 64]"}
outputs: {c: "f32[64, 64]"}
tasks: {i: 64, j: 64}
axes: {k: 512}
stages:
  - partial:
      over: k
      state: {s: 0}
      body: |
        with trace("chunk"):
          s += sum(k: a[i, k] * b[k, j])
  - finalize: c[i, j] = s
"""


def test_a_range_holds_the_sum_that_its_line_adds_to_a_state(dfc, tmp_path):
    program = dfc.write(ACCUMULATED)
    dfc("compile", program, "--trace", "--emit", "tile", "-o", tmp_path)
    listing = (tmp_path / "folded.tile").read_text()
    assert re.findall(r"mark ends|= contract", listing)[:2] == ["= contract", "mark ends"]
    dfc.check(program, "--trace", device="emu")


def test_ranges_of_different_lanes_may_cross(dfc):
    marks = ['begin("a", lane="one", payload=1)', 'begin("b", payload=2)', 'end("a")', 'end("b")']
    trace = Trace(dfc, dfc.write(SINGLE + "".join(f"      trace_{mark}\n" for mark in marks)))
    (a,), (b,) = trace.named("a"), trace.named("b")
    assert (a["args"]["payload"], b["args"]["payload"]) == (1, 2)
    assert a["ts"] < b["ts"] < a["ts"] + a["dur"] < b["ts"] + b["dur"]
    trace.assert_tracks_nest_and_are_named()


def marked(head, *lines):
    body = "".join(f"      {line}\n" for line in lines)
    return f"dfc: 1\nname: marked\n{head.replace('; ', chr(10))}\nstages:\n  - map: |\n{body}"


def test_a_traced_product_keeps_its_tiles_and_its_pipeline(compiler):
    program = marked(
        'inputs: {a: "bf16[4096, 4096]", b: "bf16[4096, 4096]"}; outputs: {c: "bf16[4096, 4096]"}; '
        "tasks: {i: 4096}; axes: {j: 4096, k: 4096}",
        'with trace("product", payload=i):',
        "  c[i, j] = sum(k: a[i, k] * b[k, j])",
    )
    compiler.compile(compiler.write(program), "--emit=schedule", "-o", "plain")
    compiler.compile("program.yaml", "--emit=schedule", "--trace", "-o", "traced")
    plain, traced = (compiler.files(name)["marked.schedule"] for name in ("plain", "traced"))
    assert b"wgmma" in plain and plain == traced


def test_a_payload_keeps_its_meaning_where_indices_are_fused(dfc, device):
    program = marked(
        'inputs: {x: "f32[30, 20, 7]"}; outputs: {y: "f32[30, 20, 7]"}; '
        "tasks: {c: 30, h: 20, w: 7}",
        'with trace("all", payload=c * 10000 + h * 100 + w):',
        "  y[c, h, w] = 2 * x[c, h, w]",
    )
    size = tile_size(dfc, dfc.write(program), "c*h*w")
    wanted = [at // 140 * 10000 + at // 7 % 20 * 100 + at % 7 for at in range(0, 4200, size)]
    assert len(wanted) > 1
    assert sorted(Trace(dfc, "program.yaml", device=device).payloads("all")) == wanted


def test_a_payload_keeps_its_meaning_where_a_task_is_split(dfc, device):
    program = marked(
        'inputs: {q: "bf16[32, 64]", k: "bf16[2, 64, 64]"}; outputs: {y: "f32[32, 64]"}; '
        "tasks: {h: 32}; axes: {t: 64, d: 64}",
        'with trace("scores", payload=h):',
        "  y[h, t] = sum(d: q[h, d] * k[h // 16, t, d])",
    )
    trace = Trace(dfc, dfc.write(program), "--schedule=warps=4", device=device)
    size = tile_size(dfc, "program.yaml", "h%16", "--schedule=warps=4")
    assert set(trace.payloads("scores")) == set(range(0, 32, min(size, 16)))


COUNTS = (
    'inputs: {x: "i32[3, 500]", tag: "i32[3]"}; outputs: {y: "i32[3]"}; tasks: {r: 3}; '
    'axes: {d: 500}; workload: {"x[p, q]": p + 1, tag: [5, 6, 7]}; schedule: {tile.r: 1}'
)


def test_a_payload_may_use_a_sum_of_the_program_and_any_input(dfc, device):
    lines = ["total = sum(d: x[r, d])", 'with trace("store", payload=total + tag[r]):']
    trace = Trace(dfc, dfc.write(marked(COUNTS, *lines, "  y[r] = total")), device=device)
    assert sorted(trace.payloads("store")) == [505, 1006, 1507]


def test_a_payload_that_would_take_a_reduction_of_its_own_is_left_out(dfc):
    lines = ['with trace("store", payload=max(d: x[r, d])):', "  y[r] = sum(d: x[r, d])"]
    trace = Trace(dfc, dfc.write(marked(COUNTS, *lines)))
    assert 'trace "store" has no payload' in trace.result.stderr
    assert ["payload" in event["args"] for event in trace.named("store")] == [False] * 3


def test_a_split_program_has_the_ranges_of_its_lead_nest(dfc, device):
    program = marked(
        'inputs: {x: "f32[64, 300]"}; outputs: {y: f32}; axes: {b: 64, d: 300}',
        'with trace("all"):',
        '  with trace("rows"):',
        "    norm[b] = sqrt(sum(d: x[b, d] * x[b, d]))",
        '  with trace("total"):',
        "    y = sum(b: norm[b])",
    )
    trace = Trace(dfc, dfc.write(program), "--schedule=nests=all", device=device)
    assert len(trace.named("all")) == len(trace.named("item")) > 0
    here, elsewhere = ("rows", "total") if trace.named("rows") else ("total", "rows")
    assert len(trace.named(here)) == len(trace.named("all")) and not trace.named(elsewhere)
    assert f'trace "{elsewhere}" has no slices' in trace.result.stderr
    trace.assert_tracks_nest_and_are_named()


def test_the_compiler_marks_its_phases_and_the_outputs_are_unchanged(dfc, device):
    program = EXAMPLES / "gqa_decode.yaml"
    plain = dfc.run(program, device=device)
    trace = Trace(dfc, program, "--outputs", "traced.safetensors", device=device)
    assert_close(tensors.load(dfc.folder / "traced.safetensors")["out"], plain["out"])

    ranges = {(event["args"]["lane"], event["name"]) for event in trace.slices}
    phases = ["plan", "item", "wait for data", "send", "merge", "finalize"]
    assert ranges >= {("compute warps", name) for name in phases} | {("copy warps", "item")}
    assert {event["cat"] for event in trace.slices} == {"compiler"}
    trace.assert_tracks_nest_and_are_named()
    for lane, name in ranges:
        own = [event["dur"] for event in trace.named(name) if event["args"]["lane"] == lane]
        row = re.search(rf"(?m)^{lane} +{name} +(\d+) +(\S+)", trace.result.stdout)
        assert (int(row[1]), float(row[2])) == (len(own), pytest.approx(sum(own), abs=0.006))


def test_marks_do_not_change_the_outputs(dfc, device):
    program = dfc.write(RAGGED)
    traced = dfc.run(program, "--trace", device=device)
    assert_close(traced["y"], dfc.run(program, device=device)["y"])


def test_an_sm_is_idle_while_it_is_in_no_slice(dfc):
    trace = Trace(dfc, dfc.write(SINGLE), "--sms", 3)
    (item,) = trace.named("item")
    idle = re.search(r"SM +0:(.*)", trace.result.stdout)[1].split()
    wanted = [0 if sm == item["args"]["sm"] else item["dur"] for sm in range(3)]
    assert [float(time) for time in idle] == pytest.approx(wanted, abs=0.006)


def test_a_full_buffer_drops_slices_and_says_how_many(dfc, device):
    program = dfc.write(STEPS)
    whole = len(Trace(dfc, program, device=device).slices)
    trace = Trace(dfc, program, "--slices", 3, device=device)
    assert trace.payloads("step") == [0, 1, 2]
    assert trace.file["otherData"]["dropped"] == whole - 3
    assert f"dropped {whole - 3} slices" in trace.result.stderr
    assert f"--slices {whole} keeps them all" in trace.result.stderr
    assert Trace(dfc, program, "--slices", whole, device=device).file["otherData"]["dropped"] == 0


def test_a_call_with_no_tasks_has_an_empty_trace(dfc, device):
    assert Trace(dfc, FEATURES / "traced.yaml", "--arg", "R=0", device=device).slices == []


def test_names_stay_text(dfc):
    name = "</b> é %s, {}"
    program = edited(SINGLE, ('"answer"', f"'{name}', lane='{name}'"))
    assert Trace(dfc, dfc.write(program)).named(name)[0]["args"]["lane"] == name


def test_without_the_option_marks_leave_nothing_in_the_outputs(compiler):
    plain = without_marks(RAGGED)
    assert "trace" not in plain
    for folder, program in {"marked": RAGGED, "plain": plain}.items():
        compiler.compile(compiler.write(program), "-o", folder, "--emit", "ptx", "--no-cache")
    assert compiler.files("marked") == compiler.files("plain")

    compiler.compile("program.yaml", "-o", "traced", "--trace")
    traced = compiler.artifact("traced/ragged.json")
    assert traced["fingerprint"] != compiler.artifact("plain/ragged.json")["fingerprint"]
    assert {"name": "item", "lane": "compute warps", "origin": "compiler"} in traced["trace"][
        "ranges"
    ]


def test_the_headers_of_traced_kernels_take_a_buffer(compiler, scale):
    compiler.compile(scale, "--trace")
    compiler.compile(scale, "--trace", "-D", "D=32,64", "--unit", "both")
    compiler.check_header("scale.h", "both.h")
    for name in ("scale", "both"):
        header = (compiler.folder / f"{name}.h").read_text()
        assert f"{name}_trace_size(" in header
        assert "arguments.trace = trace;" in header


def test_the_reference_evaluator_cannot_be_traced(dfc):
    assert "emu and cuda" in dfc("trace", dfc.write(SINGLE), "--device", "ref", status=2).stderr


def test_the_trace_does_not_replace_the_program(dfc):
    program = dfc.write(SINGLE)
    dfc("trace", program, "-o", program, status=1)
    assert program.read_text() == SINGLE
