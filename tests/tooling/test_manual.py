"""The pages of docs/ hang together, and say what dfc does."""

import json
import os
import re

import pytest
from harness import DFC, EXAMPLES, SHIPPED_EXAMPLES
from pages import DOCS, follow

PAGES = sorted(DOCS.glob("*.md"))
TWO_LAYERS = """\
dfc: 1
name: two_layers
inputs: {x: "bf16[M, 64]", w: "bf16[N, 64]", u: "bf16[64, N]"}
outputs: {y: "bf16[M, 64]"}
tasks: {i: M}
axes: {k: 64, j: N, o: 64}
stages:
  - map: |
      h[j] = bf16(max(sum(k: x[i, k] * w[j, k]), 0))
      y[i, o] = sum(j: h[j] * u[o, j])
workload: {M: 64, N: 256}
"""


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_index_lists_every_page():
    assert {page.name for page in PAGES} - set(links(DOCS / "README.md")) == {"README.md"}


def test_every_link_works_within_the_installed_folder():
    def works(page, link):
        name, _, anchor = link.partition("#")
        target = DOCS / name if name else page
        return ".." not in name and target.exists() and (not anchor or anchor in anchors(target))

    assert [(x.name, link) for x in PAGES for link in links(x) if not works(x, link)] == []


def test_the_files_that_contributors_are_sent_to_exist():
    paths = re.findall(r"`([a-z-]+/[a-z_/]*(?:\.\w+)?)`", prose(DOCS / "contributing.md"))
    roots = [DOCS.parent, DOCS.parent / "compiler"]
    assert paths and [x for x in paths if not any((root / x).exists() for root in roots)] == []


def test_the_programs_beside_triton_and_cuda(dfc):
    path = {"PATH": f"{DFC.parent}{os.pathsep}{os.environ['PATH']}"}
    assert follow("from-triton-and-cuda.md", dfc.folder, dfc.environment | path)


def test_the_program_in_the_readme(dfc):
    program = re.search(r"(?s)```yaml\n(.*?)```", (DOCS.parent / "README.md").read_text())[1]
    dfc.check(dfc.write(program), "--arg=H=1", "--arg=T=40", device="emu")


def labels(report):
    """Each section's title, with the first cell of the lines that are not indented further."""
    for title, body in re.findall(r"(?m)^(\S.*)\n((?: .*\n|\n)*)", report):
        title = re.sub(r" of the graph's nest .*", "", title)
        title = re.sub(r".* for sm_\w+", "The heading", title)
        if title == "Instructions":
            yield from ((title, x) for x in re.findall(r"(?m)^    (\w+)", body))
            yield from ((title, x) for x in re.findall(r"(?m)^ {5,}([a-z][\w ]*):", body))
        elif not title.endswith(", a graph"):
            # Under these headers, the rows start with the program's own names.
            body = re.sub(r"(?m)^(  (?:index|candidate|area))  .*\n(?: .*\n)*", r"\1\n", body)
            yield from ((title, x) for x in re.findall(r"(?m)^  (\w.*?)(?:  |,|$)", body))


@pytest.mark.parametrize(
    ("program", "pin"),
    [
        (EXAMPLES / "gqa_decode.yaml", "batch_invariant=true"),
        (EXAMPLES / "gqa_decode.yaml", "reduce=tree"),
        (EXAMPLES / "moe.yaml", "policy=stage_graph"),
        (EXAMPLES / "graphs/norm_project.yaml", "warps=auto"),
        ("program.yaml", "nests=all"),
    ],
    ids=["splits", "host_plan", "stage_graph", "graph", "nests"],
)
def test_each_line_of_explain_is_documented_under_its_section(dfc, program, pin):
    dfc.write(TWO_LAYERS)
    sections = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## )", prose(DOCS / "explain.md")))
    printed = set(labels(dfc("explain", program, "--schedule", pin).stdout))
    assert len(printed) > 30

    def documented(title, label):
        label = re.sub(r"\d+", "N", re.sub(r"edges: \w+", "edges: KIND", label))
        return f"`{label}`" in sections[title]

    assert sorted(line for line in printed if not documented(*line)) == []


def test_arg_steers_the_schedule_and_inputs_does_not(dfc):
    """Tiles that are chosen for the example's large workload cut this call into fewer items."""
    program = SHIPPED_EXAMPLES / "gemm.yaml"
    call = ["--arg=M=8", "--arg=N=256", "--arg=K=64"]
    dfc("run", program, "--device=ref", *call, "--save-inputs=small.npz")

    def items(*options):
        dfc("trace", program, *options, "-o", "trace.json")
        events = json.loads((dfc.folder / "trace.json").read_text())["traceEvents"]
        return {event["args"]["payload"] for event in events if event["name"] == "item"}

    assert len(items("--inputs=small.npz")) < len(items(*call))
