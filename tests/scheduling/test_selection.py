"""How the scheduler chooses: features, the cost model, records, tuning and replay."""

import fcntl
import json
import os
import random
import re
import subprocess
import time
from pathlib import Path

import pytest
from calling import run_c_program
from harness import DFC, EXAMPLES, ROOT, SHIPPED_EXAMPLES
from records import records_for, with_records
from schedules import DECODE, ORDERED, batch, pins, plan_of

from benchmarks import toolchain

MODEL = json.loads((ROOT / "policy-records/h100.json").read_text())
LENGTHS = [2040, 37, 0, 512, 1, 777]


def scheduled(compiler, *options, program=ORDERED):
    """The artifact's "scheduler", with its "plan" and "fingerprint" under other names."""
    compiler.compile(program, *options)
    artifact = compiler.artifact(f"{program.stem}.json")
    return artifact["scheduler"] | {"made": artifact["plan"], "kernel": artifact["fingerprint"]}


def selected(dfc, program, *options):
    return plan_of(dfc, "", *options, program=program)["scheduler"]["selected"]


def test_the_artifact_says_what_was_chosen_and_why(compiler):
    scheduler = scheduled(compiler, "--schedule=tile.t=16", program=DECODE)
    legal = [one for one in scheduler["candidates"] if one["legal"]]
    assert len(legal) >= 4
    assert scheduler["selected"] == min(legal, key=lambda one: one["cost_us"])["id"]
    assert scheduler["selection_reason"] == f"cost_model_minimum:{scheduler['selected']}"
    assert scheduler["record"]["status"] == "miss"
    features = scheduler["features"]
    assert features["task_count"] == 6 and features["length_mean"] == pytest.approx(561.167)
    assert [features[f"length_{x}"] for x in ("min", "p50", "p95", "max")] == [0, 37, 2040, 2040]
    buckets = {name: count for name, count in features["tiles_per_task"].items() if count}
    assert buckets == {"1": 2, "3-4": 1, "17-32": 1, "33+": 2}
    assert scheduler["made"]["fingerprint"] == plan_of(compiler, "tile.t=16")["plan"]["fingerprint"]


def test_the_order_of_the_tasks_changes_the_fingerprint_and_no_feature(compiler):
    one, other = (
        scheduled(compiler, "--workload", compiler.write(json.dumps({"length": lengths}), "w.json"))
        for lengths in (LENGTHS, LENGTHS[::-1])
    )
    assert one["features"] == other["features"]
    assert one["workload_fingerprint"] != other["workload_fingerprint"]


def test_what_else_the_workload_fingerprint_covers(compiler):
    def fingerprint(*options):
        return scheduled(compiler, *options)["workload_fingerprint"]

    sizes = ["--workload", compiler.write("T: 9001", "w.yaml")]
    changes = [[], ["--target=sm_80"], pins("warps=2"), ["-DT=9000"], sizes]
    assert len({fingerprint(*options) for options in changes}) == len(changes)
    assert fingerprint("--no-records") == fingerprint("--lineinfo") == fingerprint()


def test_ragged_tasks_are_cut_where_few_have_a_long_range(dfc):
    def choice(new, cached, *options):
        first = f"--arg=first={[new * b for b in range(5)]}"
        sizes = [f"--arg=T={4 * new}", "--arg=MAX_PAGES=1024", *batch([cached + new] * 4)]
        return selected(dfc, EXAMPLES / "paged_attention.yaml", first, *sizes, *options)

    assert choice(1, 4000) == choice(8, 500) == "device.capacity.sliced"
    assert choice(100, 0) == choice(1024, 8000) == "device.cyclic.none"
    assert choice(1, 4000, *pins("batch_invariant=true")) == "device.cyclic.none"
    assert choice(100, 0, *pins("policy=capacity")) == "device.capacity.sliced"


@pytest.mark.parametrize("name", ["gqa_decode", "mla_decode", "window_decode", "quantized_decode"])
def test_one_kernel_must_serve_all_lengths(dfc, name):
    program = EXAMPLES / f"{name}.yaml"
    for options in ([], batch([3, 1]), batch([100] * 132)):
        assert selected(dfc, program, *options) == "device.capacity.sliced"
    assert ".cyclic." not in selected(dfc, program, *pins("plan=host"))


def test_many_tiles_even_out_and_few_long_ones_are_cut(dfc):
    draw = random.Random(1)
    many = dfc.write(json.dumps({"B": 40000, "length[b]": "50 + b % 100"}), "w.json")
    assert selected(dfc, DECODE, "--workload", many) == "device.cyclic.none"
    assert selected(dfc, EXAMPLES / "prefill.yaml") == "device.cyclic.none"
    few = batch([draw.randrange(2000) for _ in range(200)])
    assert selected(dfc, DECODE, *few) == "device.capacity.sliced"

    def gemm(m, n, k):
        return selected(dfc, EXAMPLES / "gemm.yaml", f"--arg=M={m}", f"--arg=N={n}", f"--arg=K={k}")

    assert gemm(4096, 4096, 4096) == "device.cyclic.none"
    assert ".sliced" in gemm(64, 64, 1 << 20)


def test_a_workload_that_says_nothing_does_not_leave_a_long_task_to_one_sm(dfc):
    program = dfc.write(DECODE.read_text().split("\nworkload:")[0])
    assert selected(dfc, program) == "device.capacity.sliced"


def test_pins_narrow_the_candidates_and_only_some_ask_for_a_host_plan(dfc):
    def ids(text):
        return [one["id"] for one in plan_of(dfc, text)["scheduler"]["candidates"]]

    assert ids("policy=cyclic") == ["device.cyclic.none"]
    assert ids("reduce=sliced cluster=2") == [
        "device.capacity.sliced.c2",
        "device.cluster_local.sliced.c2",
    ]
    assert (
        ids("policy=minimax reduce=tree")
        == ids("candidate=host.minimax.tree")
        == ["host.minimax.tree"]
    )
    assert len({name.split(".")[1] for name in ids("plan=host")}) == 5


def with_model(dfc, **constants):
    model = MODEL | {"constants": MODEL["constants"] | constants}
    return ["--cost-model", dfc.write(json.dumps(model), "model.json")]


def test_another_cost_model_may_choose_otherwise_and_is_in_the_fingerprint(compiler):
    def under(*options):
        return scheduled(compiler, "-DHKV=2", *options, program=DECODE)

    own, same = under(), under(*with_model(compiler))
    slow = under(*with_model(compiler, signal_us=100000))
    assert own == same
    assert slow["selected"] != own["selected"] == "device.capacity.sliced"
    assert (
        slow["kernel"] != own["kernel"] and slow["cost_model_version"] != own["cost_model_version"]
    )


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"signal_ms": 1}, "did you mean 'signal_us'"),
        ({"signal_us": "1"}, "'signal_us' in the constants must be a number"),
        ({"memory_gb_per_s": 0}, "from 0.001"),
    ],
)
def test_a_bad_cost_model_is_refused(dfc, constants, message):
    assert message in dfc("plan", ORDERED, *with_model(dfc, **constants), status=1).stderr


# Records.


def test_a_hit_evaluates_one_candidate_and_gives_its_plan(compiler):
    own = scheduled(compiler)
    hit = scheduled(compiler, *with_records(compiler, records_for(own)))
    assert (hit["record"]["status"], hit["record"]["id"]) == ("hit", "mine")
    assert hit["selection_reason"] == "best_known_record:device.cyclic.none"
    assert hit["candidates"] == own["candidates"][:1] and hit["kernel"] != own["kernel"]
    assert hit["made"] == scheduled(compiler, *pins("policy=cyclic"))["made"]
    agreeing = with_records(compiler, records_for(own, candidate=own["selected"]))
    assert scheduled(compiler, *agreeing)["made"] == own["made"]


@pytest.mark.parametrize(
    ("changes", "status", "named", "reason"),
    [
        ({"workload_fingerprint": "0" * 64}, "miss", None, None),
        ({"candidate": "host.minimax.tree"}, "miss", "mine", "none of this program's candidates"),
        ({"candidate": "device.cluster_local.sliced.c2"}, "miss", "mine", "has no clusters"),
        ({"feature_schema_version": 0}, "incompatible", "mine", "feature schema 0"),
        ({"cost_model_version": "older"}, "incompatible", "mine", "cost model older"),
    ],
)
def test_all_but_a_hit_fall_back_to_the_model(compiler, changes, status, named, reason):
    own = scheduled(compiler, "--target=sm_80")
    found = scheduled(
        compiler, "--target=sm_80", *with_records(compiler, records_for(own, **changes))
    )
    assert (found["record"]["status"], found["record"]["id"]) == (status, named)
    assert reason in found["record"]["rejection_reason"] if reason else found == own
    assert (found["candidates"], found["selection_reason"]) == (
        own["candidates"],
        own["selection_reason"],
    )


def test_records_can_be_turned_off_and_none_are_built_in(compiler):
    assert scheduled(compiler, "--no-records")["record"]["status"] == "disabled"
    assert json.loads((ROOT / "policy-records/records.json").read_text())["records"] == []
    compiler.compile(ORDERED, "--no-records", "--records=x", status=2)


def schema_faults(records):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads((ROOT / "docs/schemas/records.schema.json").read_text())
    return list(jsonschema.Draft202012Validator(schema).iter_errors(records))


BLANK = {"workload_fingerprint": "", "feature_schema_version": 1, "cost_model_version": ""}


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (records_for(BLANK, policy="tree"), "unknown field 'policy' in record 1"),
        (records_for(BLANK, candidate=3), "'candidate' in record 1 must be a string"),
        (records_for(BLANK, evidence={}), "'device' is missing from the evidence of record 1"),
        (records_for(BLANK) | {"more": 1}, "unknown field 'more'"),
        ({"schema_version": 2, "workloads": []}, "schema_version 2"),
        ([], "must be an object"),
    ],
)
def test_dfc_and_the_schema_refuse_the_same_records(dfc, records, message):
    assert message in dfc("plan", ORDERED, *with_records(dfc, records), status=1).stderr
    assert schema_faults(records)


# Replay.


@pytest.mark.parametrize(
    "choice", ["", "plan=host", "reduce=tree cluster=4 sms=8", "batch_invariant=true"]
)
def test_a_plan_replays_without_its_program(dfc, choice):
    program = dfc.write(DECODE.read_text())
    written = dfc("plan", program, *pins(choice), *with_model(dfc, signal_us=2 / 3), "-o", "p.json")
    program.unlink()
    assert dfc("replay", "p.json").stdout.split()[-1] == written.stdout.split()[-1]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["inputs", "chunks"], "1*12", "the plan differs"),
        (["inputs", "sms"], 100, "the plan differs"),
        (["plan", "queues", 3, 0, "end"], 999, "plan.queues[3][0].end is 999 in the file"),
        (["plan", "fingerprint"], "0", "plan.fingerprint"),
        (["scheduler", "selected"], "other", "scheduler.selected"),
        (["inputs", "chunks"], "-1", "'chunks' must list"),
        (["inputs", "chunks"], "3 1*99999999999", "'chunks' must list"),
        (["inputs", "chunks"], "3 4x", "'chunks' must list"),
        (["inputs", "chunks"], "1*9999", "'chunks' has 9999 entries"),
        (["inputs", "pins", "cluster"], 99, "no legal plan"),
        (["inputs", "colour"], 1, "unknown field 'colour'"),
    ],
)
def test_replay_finds_a_change(dfc, path, value, message):
    place = written = plan_of(dfc, "")
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    assert message in dfc("replay", dfc.write(json.dumps(written), "p.json"), status=1).stderr


def test_replay_refuses_what_is_no_plan(dfc):
    assert "cannot read" in dfc("replay", "missing.json", status=1).stderr
    assert "p.json:1:" in dfc("replay", dfc.write("{no", "p.json"), status=1).stderr


# Tuning, and the C interface. The mock runs no kernel, so only a sum of zeros comes out right.

TOTAL = """\
dfc: 1
name: total
inputs: {x: "f32[B, N]", length: "i32[B]"}
outputs: {y: "f32[B]"}
tasks: {b: B}
axes: {t: "length[b]"}
stages:
  - partial: {over: t, state: {s: 0}, body: "s = s + sum(t: x[b, t])"}
  - reduce: "s = left.s + right.s"
  - finalize: "y[b] = s"
workload: {N: 500000, length: [500000, 5]}
"""
ZEROS = "--arg=x[b, t]=0"


def test_tune_adds_the_fastest_to_the_records(dfc, mock_gpu):
    """On the mock, two launches take twice as long as one."""
    program = dfc.write(TOTAL)
    report = dfc("tune", program, ZEROS, *pins("policy=minimax"), "-o", "r.json").stdout
    fastest = re.search(r"the fastest is (\S+);", report)[1]
    assert "host.minimax.second_kernel" in report and "second_kernel" not in fastest
    for _ in range(2):
        dfc("tune", program, ZEROS, "-o", "r.json")
    records = json.loads((dfc.folder / "r.json").read_text())
    assert len(records["records"]) == 2 and not schema_faults(records)
    times = [one["microseconds"] for one in records["records"][0]["evidence"]["measurements"]]
    assert sorted(times) == [30] * 5 + [60]
    again = plan_of(dfc, "policy=minimax", "--records=r.json", program=program)["scheduler"]
    assert again["selection_reason"] == f"best_known_record:{fastest}"


def has_open(process, path):
    try:
        return any(os.readlink(fd) == path for fd in Path(f"/proc/{process.pid}/fd").iterdir())
    except FileNotFoundError:
        return False


def test_tunings_at_once_lose_no_record(dfc, mock_gpu):
    """They all come to wait for a lock that this test holds, while it adds a record too."""
    program, records = dfc.write(TOTAL), dfc.folder / "r.json"
    tune = ["tune", program, ZEROS, "--budget=0", "-o"]
    dfc(*tune, "first.json")
    with (dfc.folder / ".dfc-r.json.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        commands = [[DFC, *tune, records, "--no-cache", f"--schedule=sms={n}"] for n in (7, 8, 9)]
        tunings = [subprocess.Popen(command) for command in commands]
        while not all(has_open(tuning, lock.name) for tuning in tunings):
            assert all(tuning.poll() is None for tuning in tunings)
            time.sleep(0.02)
        (dfc.folder / "first.json").rename(records)
        os.unlink(lock.name)
    assert [tuning.wait() for tuning in tunings] == [0] * 3
    assert len(json.loads(records.read_text())["records"]) == 4
    assert not list(dfc.folder.glob(".*"))


def test_a_record_is_kept_where_nothing_can_be_locked(dfc, mock_gpu):
    (dfc.folder / ".dfc-r.json.lock").mkdir()
    report = dfc("tune", dfc.write(TOTAL), ZEROS, "--budget=0", "-o", "r.json")
    assert "warning: cannot lock 'r.json'" in report.stderr
    assert len(json.loads((dfc.folder / "r.json").read_text())["records"]) == 1


def test_tune_records_no_wrong_kernel_and_spoils_no_file(dfc, mock_gpu):
    program = dfc.write(TOTAL)
    assert "elements are wrong" in dfc("tune", program, "-o", "r.json", status=1).stderr
    assert not (dfc.folder / "r.json").exists()
    assert "not JSON" in dfc("tune", program, ZEROS, "-o", program, status=1).stderr
    assert program.read_text() == TOTAL


def test_the_probes_assemble_and_one_that_takes_no_time_is_an_error(dfc, mock_gpu, monkeypatch):
    ptx = dfc.folder / "probes.ptx"
    monkeypatch.setenv("MOCK_CUDA_PTX", str(ptx))
    assert "took no longer" in dfc("tune", "--calibrate", "-o", "m.json", status=1).stderr
    strict = ["--warn-on-spills", "--warning-as-error"]
    toolchain.run(dfc.ptxas(), "-arch=sm_90a", *strict, ptx, "-o", ptx.with_suffix(".cubin"))
    assert not (dfc.folder / "m.json").exists()


@pytest.mark.gpu
def test_tune_on_a_gpu(dfc):
    program = dfc.write(TOTAL)
    dfc("tune", program, "-o", "r.json")
    assert (
        plan_of(dfc, "", "--records=r.json", "--target=native", program=program)["scheduler"][
            "record"
        ]["status"]
        == "hit"
    )


def test_the_header_plans_and_a_launch_checks_its_plan_buffer(compiler, mock_driver):
    compiler.compile(compiler.write(TOTAL), *pins("reduce=tree"))
    caller = ROOT / "tests/mock/plan_caller.c"
    result = run_c_program(caller, compiler.folder, DFC.parent / "libdfcrt.a", mock_driver)
    assert (result.returncode, result.stdout) == (0, "")
    compiler.compile("program.yaml", "-DN=8,16", *pins("reduce=tree"), "--unit=totals")
    assert "totals_plan_size(" in (compiler.folder / "totals.h").read_text()
    compiler.check_header("totals.h")


def test_a_small_workload_is_believed_whatever_exact_workload_says(dfc):
    def selected(*options):
        dfc("compile", EXAMPLES / "gemm.yaml", *options)
        return json.loads((dfc.folder / "gemm.json").read_text())["schedule"]["tiles"]

    small = ["--workload", dfc.write("{M: 48, N: 256, K: 512}", "small.yaml")]
    tiles = selected(*small)
    assert tiles["i"]["size"] * tiles["j"]["size"] <= 48 * 64
    for word in ("false", "true"):
        assert selected(*small, *pins(f"exact_workload={word}")) == tiles


@pytest.mark.parametrize("name", ["gemm", "conv2d", "mla_decode"])
def test_the_tile_search_and_the_scheduler_give_a_kernel_the_same_time(dfc, name):
    dfc("compile", SHIPPED_EXAMPLES / f"{name}.yaml")
    artifact = json.loads((dfc.folder / f"{name}.json").read_text())
    scheduler = artifact["scheduler"]
    (plan,) = [one for one in scheduler["candidates"] if one["id"] == scheduler["selected"]]
    tiles = artifact["schedule"]["candidates"][0]
    assert plan["cost_us"] == pytest.approx(tiles["cost_us"], rel=0.04)


def test_an_optional_constant_counts_in_the_version_only_if_it_is_not_the_built_in_one(dfc):
    def scheduler(edit):
        model = json.loads((ROOT / "policy-records/h100.json").read_text())
        edit(model["constants"])
        options = ["--cost-model", dfc.write(json.dumps(model), "model.json")]
        found = json.loads(dfc("plan", EXAMPLES / "gqa_decode.yaml", *options).stdout)["scheduler"]
        return found["cost_model_version"], [one.get("cost_us") for one in found["candidates"]]

    version, times = scheduler(lambda constants: None)
    assert scheduler(lambda constants: constants.pop("shuffle_cycles")) == (version, times)
    other_version, other_times = scheduler(lambda constants: constants.update(shuffle_cycles=900))
    assert other_version != version and other_times != times
