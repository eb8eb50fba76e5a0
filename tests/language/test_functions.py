"""A program's own functions, lists and included files. testdata/errors has the messages."""

import re
import shutil

import numpy as np
import pytest
from graphs import GRAPHS
from harness import assert_close, edited
from tensors import Tensor

PROGRAM = """\
dfc: 1
name: calls
inputs: {x: "f32[2, 5]"}
outputs: {y: "f32[2, 5]"}
tasks: {r: 2}
axes: {d: 5, e: 5}
"""
X = np.array([[1, -2, 3, 0.5, 4], [0, 7, -1, 2, 2]])


def write(dfc, head, *lines, name="program.yaml"):
    body = "".join(f"      {line}\n" for line in lines)
    return dfc.write(f"{PROGRAM}{head}\nstages:\n  - map: |\n{body}", name)


def functions(*definitions):
    return "functions: |\n" + "".join(f"  {line}\n" for line in definitions)


def result(dfc, program, *options, device="ref"):
    return dfc.run(program, *options, device=device, inputs={"x": Tensor.of("f32", X)})["y"]


def refusal(dfc, program):
    return dfc("compile", program, status=1).stderr


def test_values_and_axes_as_parameters(dfc, device):
    head = "consts: {EPS: 0.25, HALF: halved(1), ELEM: bf16}\n" + functions(
        "def normalized(d: x):  # its names hide the program's",
        "    inverse = rsqrt(mean(d: x * x) + EPS)",
        "",
        "    return x * inverse",
        "def halved(r): return ELEM(r) / 2",
        "def dot(t: a, b):",
        "    return sum(t: a * b)",
        "def ramp(t: x):",
        "    return cumsum(t: x) + t / end(t)",
        "def saddle(i, j: x):",
        "    return max(i: min(j: x))",
        "def three(): return 3",
    )
    program = write(
        dfc,
        head,
        "n[e] = normalized(e: x[r, e])",
        "corner = saddle(e, d: x[r, d] * (e - 5)) * three()",
        "y[r, d] = n[d] + HALF * dot(d: x[r, d], n[d]) + ramp(d: halved(x[r, d])) + corner",
    )
    n = X / np.sqrt((X * X).mean(1, keepdims=True) + 0.25)
    ramp = np.cumsum(X / 2, 1) + np.arange(5) / 5
    corner = (X[:, None, :] * (np.arange(5) - 5)[:, None]).min(2).max(1, keepdims=True)
    wanted = n + (X * n).sum(1, keepdims=True) / 2 + ramp + 3 * corner
    assert_close(result(dfc, program, device=device), wanted)


def test_a_call_gives_the_code_of_its_text(compiler):
    head = functions("def swish(x, beta):", "    return x * sigmoid(beta * x)")
    compiler.compile(
        write(compiler, head, "y[r, d] = swish(x[r, d], 1.5)"), "--emit=ptx", "-o", "a"
    )
    in_place = write(compiler, "", "y[r, d] = x[r, d] * sigmoid(1.5 * x[r, d])")
    compiler.compile(in_place, "--emit=ptx", "-o", "b")
    called, written = ((compiler.folder / f"{x}/calls.ptx").read_text() for x in "ab")
    code = re.compile(r"(?ms)\.entry.*?^}$")
    assert code.search(called)[0] == code.search(written)[0]


def test_no_word_is_reserved(dfc):
    program = write(
        dfc,
        "consts: {relu: i32, sign: sign(-4), inf: 2, include: 1}",
        "mean = mean(d: x[r, d])",
        "softmax[d] = softmax(d: x[r, d])",
        "def = logsumexp(d: 2) * include",
        "return = relu(-2.5) * sign * inf",
        "y[r, d] = mean + softmax[d] + def + return",
    )
    softmax = np.exp(X) / np.exp(X).sum(1, keepdims=True)
    assert_close(result(dfc, program), X.mean(1, keepdims=True) + softmax + 2 + np.log(5) + 4)


def test_the_library_keeps_its_own_calls(dfc):
    head = functions("def mean(t: x): return 100", "def sigmoid(x): return 1000")
    program = write(dfc, head, "y[r, d] = mean(e: 1) + sigmoid(1) + var(e: x[r, e]) + silu(2)")
    wanted = 1100 + X.var(1, keepdims=True) + 2 / (1 + np.exp(-2)) + 0 * X
    assert_close(result(dfc, program), wanted, 1e-6)


def test_consts_that_are_lists(dfc, device):
    """A read outside a list is a fault, for which a kernel gives 0."""
    codes, squares = [0, -0.0, 0.5, -1.5, 6, np.inf, 1e-6], [n * n - 2**40 for n in range(256)]
    program = dfc.write(f"""
        dfc: 1
        name: lists
        consts:
          CODES: [0, -0.0, HALF, -3 * HALF, 6, inf, 1e-6]
          HALF: 0.5
          SQUARES: {squares}
          SHAPE: [7, 270]
        functions: |
          def decoded(code): return CODES[code]
        inputs: {{at: "i32[SHAPE[1]]"}}
        outputs: {{code: "f32[SHAPE[1]]", square: "i64[SHAPE[1]]"}}
        tasks: {{i: "SHAPE[1]"}}
        stages:
          - map: |
              code[i] = decoded(at[i])
              square[i] = SQUARES[at[i]]
        workload:
          at[i]: i - SHAPE[0]
    """)
    found = dfc.run(program, device=device)
    assert found["code"].bits.tobytes() == np.pad(np.float32(codes), (7, 256)).tobytes()
    np.testing.assert_array_equal(found["square"].values, np.pad(squares, 7))


@pytest.fixture
def layered(compiler):
    """Two files that both include a third."""
    base = functions("def f(x): return x + A", "def g(x): return 0", "def h(x): return B * f(x)")
    compiler.write("dfc: 1\nconsts: {A: 1, B: 2, C: 3}\n" + base, "lib/base.yaml")
    first = "dfc: 1\ninclude: base.yaml\nconsts: {C: 4}\n" + functions("def g(x): return 1")
    compiler.write(first, "lib/first.yaml")
    second = "dfc: 1\ninclude: [../lib/base.yaml]\n" + functions("def relu(x): return C")
    compiler.write(second, "lib/second.yaml")
    head = "include: [lib/first.yaml, lib/second.yaml]\nconsts: {A: 10}\n"
    head += functions("def f(x): return x * A")
    return write(compiler, head, "y[r, d] = h(x[r, d]) + 100 * g(0) + 1000 * relu(0)")


def test_the_including_file_overrides(compiler, layered):
    assert_close(result(compiler, layered), 20 * X + 4100)
    assert_close(result(compiler, layered, "-DB=3"), 30 * X + 4100)


def test_the_fingerprint_has_the_content_and_the_depfile_the_paths(compiler, layered):
    def fingerprint():
        compiler.compile(layered, "--depfile=rule")
        return compiler.artifact("calls.json")["fingerprint"]

    before = fingerprint()
    for name in ("base", "first", "second"):
        assert f"/lib/{name}.yaml:\n" in (compiler.folder / "rule").read_text()
    shutil.copytree(compiler.folder / "lib", compiler.folder / "moved")
    layered.write_text(
        edited(layered.read_text(), ("lib/first", "moved/first"), ("lib/s", "moved/s"))
    )
    second = compiler.folder / "moved/second.yaml"
    second.write_text(edited(second.read_text(), ("../lib/", "")) + "# a comment\n")
    assert fingerprint() == before
    second.write_text(edited(second.read_text(), ("return C", "return -C")))
    assert fingerprint() != before
    assert "replace an input" in compiler.compile(layered, "--depfile", second, status=1).stderr


def test_a_graph_depends_on_what_its_programs_include(compiler):
    for name in ("relay.yaml", "times.yaml", "add.yaml"):
        shutil.copy(GRAPHS / name, compiler.folder)
    compiler.write((GRAPHS / "bump.yaml").read_text() + "include: shared.yaml\n", "bump.yaml")
    compiler.write("dfc: 1\n", "shared.yaml")
    compiler.compile("relay.yaml", "--depfile=rule")
    assert "shared.yaml:\n" in (compiler.folder / "rule").read_text()


def test_a_step_cannot_define_a_list(dfc):
    graph = edited(
        (GRAPHS / "relay.yaml").read_text(),
        ("use: bump.yaml", "use: bump.yaml\n    define: {A: [1]}"),
    )
    assert "'define' cannot give a list" in refusal(dfc, dfc.write(graph))


def test_an_error_in_an_included_function_names_the_call(dfc):
    dfc.write("dfc: 1\n" + functions("def f(x): return g(x)", "def g(x): return x << 1"), "f.yaml")
    program = write(dfc, "include: f.yaml", "y[r, d] = f(x[r, d])")
    assert refusal(dfc, program.name).startswith(
        "f.yaml:4:22: error: '<<' takes integers, not floats"
        " (in the call of 'f' at program.yaml:10:17)"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dfc: 1\ninclude: ./b.yaml", "b.yaml:2:10: error: the includes form a cycle"),
        ("consts: {A: 1}", "has no 'dfc'"),
        ("dfc: 2", "reads version 1"),
        ("dfc: 1\naxes: {t: 3}", "unknown key 'axes'"),
        ("dfc: 1\nconsts: {x: 3}", "see a.yaml:2"),
    ],
)
def test_a_bad_included_file(dfc, text, message):
    dfc.write(text, "a.yaml")
    dfc.write("dfc: 1\ninclude: a.yaml", "b.yaml")
    assert message in refusal(dfc, write(dfc, "include: a.yaml", "y[r, d] = 1").name)


def test_too_many_includes(dfc):
    for n in range(300):
        dfc.write(f"dfc: 1\ninclude: [{n + 1}.yaml, {n + 1}.yaml]", f"{n}.yaml")
    assert "more than 256 files" in refusal(dfc, write(dfc, "include: 0.yaml", "y[r, d] = 1"))


@pytest.mark.parametrize(
    ("count", "body", "message"),
    [
        (60, "f{0}(x) + f{0}(x)", "expand to more than 400000 terms"),
        (60, "f{0}(f{0}(x))", "expand to more than 400000 terms"),
        (100, "f{0}(x)", "nested more than 64 deep"),
        (60, "f{0}(x)" + " + 1" * 900, "calls are nested more than 1000 operations"),
    ],
    ids=["wide", "composed", "deep", "long"],
)
def test_an_expansion_without_bound_is_refused(dfc, count, body, message):
    chain = [f"def f{n + 1}(x): return {body.format(n)}" for n in range(count)]
    head = functions("def f0(x): return x", *chain)
    errors = refusal(dfc, write(dfc, head, f"y[r, d] = f{count}(x[r, d])"))
    assert message in errors and f"in the call of 'f{count}'" in errors
