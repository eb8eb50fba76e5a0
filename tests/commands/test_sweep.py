"""dfc sweep, and dfc tune over its space. On the mock a kernel takes 30 us and writes nothing."""

import json
import os
import re
import subprocess

import pytest
from harness import DFC, EXAMPLES, PIPELINES, SANITIZED, WAVES

GEMM = EXAMPLES / "gemm.yaml"
PRODUCT = """\
dfc: 1
name: product
inputs: {a: "bf16[M, 64]", w: "bf16[16, 64]"}
outputs: {c: "f32[M, 16]"}
tasks: {i: M, j: 16}
axes: {k: 64}
stages:
  - map: "c[i, j] = sum(k: a[i, k] * w[j, k])"
workload: {M: 32}
"""
ZEROS = "--arg=a[i, k]=0"


@pytest.fixture
def product(dfc):
    return dfc.write(PRODUCT, "product.yaml")


@pytest.fixture
def no_gpu(dfc):
    dfc.environment["CUDA_VISIBLE_DEVICES"] = ""


def sweep(dfc, *options, status=0, output="rows.json"):
    result = dfc("sweep", *options, "--output", output, status=status)
    return json.loads((dfc.folder / output).read_text()), result


def column(rows, key):
    return [row[key] for row in rows]


def test_by_default_every_pipeline_meets_both_wave_schedulers(dfc, product):
    rows, result = sweep(dfc, product, "--device=emu", "--target=sm_80")
    assert [(row["pipeline"], row["waves"]) for row in rows] == [
        (pipeline, waves) for pipeline in PIPELINES for waves in WAVES
    ]
    for row in rows:
        possible = row["pipeline"] != "tma"
        assert row["build_success"] == row["run_success"] == possible
        assert row["error_msg"] is None if possible else "sm_80 has no TMA" in row["error_msg"]
        assert row["schedule"] == {"pipeline": row["pipeline"], "waves": row["waves"]}
        assert (row["program"], row["defines"], row["target"]) == ("product", {}, "sm_80")
        assert row["time_ms"] is row["tflops"] is None
    assert "[12/12]" in result.stderr
    assert re.search(r"pipeline=tma waves=intrawave +failed .*has no TMA", result.stdout)
    assert re.search(r"\n  interwave +6 +5 +5 ", result.stdout)
    assert re.search(r"\n  tma +2 +0 +0 ", result.stdout)


@pytest.mark.usefixtures("no_gpu")
def test_with_no_gpu_it_only_builds(dfc, product):
    rows, _ = sweep(dfc, product, "-DM=8,24", "--over=stages=2,3", "--schedule=pipeline=async")
    assert [(row["defines"], row["schedule"]["stages"]) for row in rows] == [
        ({"M": size}, stages) for size in ("8", "24") for stages in "23"
    ]
    assert all(column(rows, "build_success")) and not any(column(rows, "run_success"))
    assert set(column(rows, "waves")) <= set(WAVES) and set(column(rows, "device")) == {None}
    dfc("sweep", product, "--device=cuda", status=3)


@pytest.mark.usefixtures("no_gpu")
def test_a_program_with_no_working_schedule_fails_the_sweep_but_does_not_end_it(dfc, scale):
    bad = dfc.write("dfc: 1\nname: [", "bad.yaml")
    rows, result = sweep(dfc, bad, "absent.yaml", scale, "--over=pipeline=basic,tma", status=1)
    assert column(rows, "build_success") == [False] * 4 + [True, False]
    assert len(re.findall("no schedule works", result.stderr)) == 2


@pytest.mark.usefixtures("mock_gpu")
@pytest.mark.parametrize("options", [[], ["--target=native", "--device=cuda"]])
def test_a_gpu_times_the_rows(dfc, product, options):
    rows, result = sweep(dfc, product, ZEROS, "--over=pipeline=basic,tma", *options)
    assert column(rows, "time_ms") == pytest.approx([0.03] * 2)
    assert column(rows, "tflops") == pytest.approx([2 * 32 * 16 * 64 / 30e6] * 2, rel=1e-3)
    moved = 2 * (32 + 16) * 64 + 4 * 32 * 16
    assert column(rows, "gb_per_s") == pytest.approx([moved / 30e3] * 2, rel=1e-3)
    assert "fastest: pipeline=basic" in result.stdout


@pytest.mark.usefixtures("mock_gpu")
def test_a_wrong_result_is_not_timed_and_fails_even_a_shard(dfc, product):
    (row,), result = sweep(dfc, product, "--shard=0/12", status=1)
    assert row["wrong"] and not row["run_success"] and row["time_ms"] is None
    assert "WRONG" in result.stdout and "gives wrong results" in result.stderr


@pytest.mark.usefixtures("no_gpu")
def test_a_crash_and_a_hang_cost_one_row_each(dfc, product):
    ptxas = dfc.write(
        f"""\
        #!/bin/sh
        for word; do
            grep -qs 'cp.async.cg' -- "$word" && kill -SEGV $PPID
            grep -qs complete_tx -- "$word" && exec sleep 600
        done
        exec {dfc.ptxas()} "$@"
        """,
        "ptxas",
    )
    ptxas.chmod(0o755)
    dfc.environment |= {"DFC_PTXAS": str(ptxas), "TMPDIR": str(dfc.folder)}
    dfc.environment["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":handle_segv=0"
    rows, _ = sweep(dfc, product, "--over=pipeline=tma,async,basic", "--timeout=5")
    assert column(rows, "error_msg") == [
        "the build did not end within 5 s",
        "the build crashed: Segmentation fault",
        None,
    ]


@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer cannot start under ulimit -v")
def test_a_call_that_cannot_be_made_fails_only_its_own_rows(dfc, product):
    options = ["--device=emu", "--over=pipeline=basic", f"-DM={2**29},8"]
    limited = ["sh", "-c", 'ulimit -v 4000000; exec "$@"', "-", DFC, "sweep", product, *options]
    result = subprocess.run([*limited, "--no-cache"], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.search(r"(?s)M=536870912 .*memory.*M=8 .*basic +ok +ok", result.stdout)


@pytest.mark.usefixtures("no_gpu")
def test_shards_merge_into_the_whole(dfc, scale):
    options = [scale, "--over=warps=2,4", "--over=pipeline=basic,tma"]
    whole, together = sweep(dfc, *options)
    files = [f"{shard}.json" for shard in (1, 2, 3)]
    parts = [sweep(dfc, *options, f"--shard={name[0]}/3", output=name)[0] for name in files]
    assert [column(part, "row") for part in parts] == [[1], [2], [0, 3]]
    merged, result = sweep(dfc, "--merge", *files)
    assert (merged, result.stdout) == (whole, together.stdout)
    assert "only 3 of its 4 rows" in dfc("sweep", "--merge", *files[1:], status=1).stderr

    sweep(dfc, scale, "--over=warps=2", output="other.json")
    dfc.write("[{}]", "junk.json")
    for name, fault in [("other", "another sweep"), ("junk", "no row"), ("absent", "No such")]:
        result = dfc("sweep", "--merge", "1.json", f"{name}.json", "-o", "rows.json", status=1)
        assert fault in result.stderr
    assert json.loads((dfc.folder / "rows.json").read_text()) == whole


@pytest.mark.usefixtures("no_gpu")
def test_an_output_that_cannot_be_written_is_found_before_the_work(dfc, product):
    result = dfc("sweep", product, "-o", product, status=1)
    assert "[1/" not in result.stderr and product.read_text() == PRODUCT


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--shard=4/3", "I/N"),
        ("--shard=1", "I/N"),
        ("--shard=0/0", "I/N"),
        ("--over=stages=2,", "empty value"),
        ("--over=stages=2,3 --schedule=stages=4", "is pinned"),
        ("--merge --device=emu", "runs nothing"),
        ("--device=ref", "emu"),
    ],
)
def test_bad_usage(dfc, words, message):
    assert message in dfc("sweep", "a.yaml", *words.split(), status=2).stderr


@pytest.mark.gpu
def test_a_real_gpu_times_the_rows(dfc):
    rows, _ = sweep(dfc, GEMM, "--target=native", "--over=pipeline=basic,async")
    assert all(row["run_success"] and row["tflops"] > 0 for row in rows)


def tune(dfc, product, *options):
    """The lines of the trials, as labels and predictions."""
    report = dfc("tune", product, ZEROS, *options).stdout
    found = re.findall(r"(?m)^  (\S.*?) +[\d.]+ us +modelled +([\d.]+)$", report)
    return {label: float(time) for label, time in found}, report


@pytest.mark.usefixtures("mock_gpu")
def test_tune_tries_each_kernel_once_and_the_best_predicted_first(dfc, product):
    pins = ["policy=cyclic", "waves=intrawave", "tile.i=64", "tile.j=16", "tile.k=32", "warps=4"]
    trials, _ = tune(dfc, product, *(f"--schedule={pin}" for pin in pins))
    pick, *others = trials
    assert pick == "device.cyclic.none"
    assert len([label for label in others if label.startswith("pipeline=")]) == len(PIPELINES) - 1
    times = [trials[label] for label in others]
    assert times == sorted(times) and times[0] < times[-1]


@pytest.mark.usefixtures("mock_gpu")
def test_tune_keeps_to_its_budget(dfc, product):
    trials, report = tune(dfc, product, "--over=stages=2,3", "--budget=0", "-o", "r.json")
    assert len(trials) == 1 and "the budget ran out after 1 of 3" in report
    assert len(json.loads((dfc.folder / "r.json").read_text())["records"]) == 1


@pytest.mark.usefixtures("mock_gpu")
def test_a_record_brings_its_pins_or_else_is_a_miss(dfc, product):
    def compiled(option="--records=r.json"):
        dfc("compile", product, option)
        return json.loads((dfc.folder / "product.json").read_text())

    dfc.environment["MOCK_CUDA_FAST_THREADS"] = "32"
    space = ["--over=pipeline=async", "--over=stages=3", "--over=warps=2,1"]
    _, report = tune(dfc, product, *space, "-o", "r.json")
    path = dfc.folder / "r.json"
    (record,) = json.loads(path.read_text())["records"]
    assert record["schedule"] == "pipeline=async stages=3 warps=1"
    assert "takes 100.0% longer" in report
    artifact = compiled()
    assert artifact["scheduler"]["selection_reason"] == f"best_known_record:{record['candidate']}"
    assert (artifact["pipeline"]["kind"], artifact["pipeline"]["stages"]) == ("async", 3)

    path.write_text(path.read_text().replace("async", "double"))
    artifact = compiled()
    assert artifact["scheduler"]["record"]["status"] == "miss"
    assert "cannot have 3 stages" in artifact["scheduler"]["record"]["rejection_reason"]
    assert artifact["pipeline"] == compiled("--no-records")["pipeline"]
