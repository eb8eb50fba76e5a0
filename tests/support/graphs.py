"""The graphs in testdata/graphs, and what each computes."""

import json
import re
import shutil
from types import SimpleNamespace

from harness import ROOT, edited

GRAPHS = ROOT / "testdata/graphs"


def chain(x, factor):
    return {"y": x + 2 * x * factor * (factor + 1)}


def relay(x, total):
    return {"y": 18 * x + 2 * total, "total": total + x}


def one_rank(x):
    return {"y": 3 * x}


def two_ranks(x0, x1):
    summed, whole = x0 + x1, x0 + 2 * x1
    halves = {"half0": whole[0], "half1": whole[1]}
    return halves | {"sum0": summed, "sum1": summed, "whole0": whole, "whole1": whole}


MODELS = {model.__name__: model for model in (chain, relay, one_rank, two_ranks)}


def variation(dfc, name, *replacements):
    """An edited graph, beside the programs that it uses."""
    shutil.copytree(GRAPHS, dfc.folder, dirs_exist_ok=True)
    return dfc.write(edited((GRAPHS / f"{name}.yaml").read_text(), *replacements), f"{name}.yaml")


def on_the_host(dfc, case):
    """A graph whose only step is the case's program, with the same arguments and workload."""
    dfc.write(case.text, "inner.yaml")
    outer = re.sub(r"(?m)^(tasks|axes|stages|schedule):.*\n([ #].*\n|\n)*", "", case.text)
    strided = re.findall(r"(?m)^  (\w+):(?:.*|(?:\n    .*)+)strides", outer)
    step = {"use": "inner.yaml", "on": "host", "define": case.defines}
    graph = {"homes": dict.fromkeys(strided, "host"), "steps": [step]}
    return dfc.write(f"{outer}graph: {json.dumps(graph)}\n")


def run_anywhere(dfc, where, text, inputs):
    """The results of a program on a device, or as a graph's step on the "host"."""
    if where != "host":
        return dfc.run(dfc.write(text), device=where, inputs=inputs)
    graph = on_the_host(dfc, SimpleNamespace(text=text, defines={}))
    return dfc.run(graph, device="emu", inputs=inputs)
