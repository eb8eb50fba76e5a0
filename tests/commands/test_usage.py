"""The command line itself: help, versions and mistakes."""

import re
import shlex
import subprocess

import pytest
from harness import DFC, ROOT


def subcommands(compiler):
    return re.findall(r"(?m)^  (\w+)  ", compiler("--help").stdout)


def test_version_names_the_tools(compiler):
    assert re.match(r"dfc \d.*\nLLVM 22\..*\nptxas \d", compiler("--version").stdout)


def options_of(compiler, command):
    return re.findall(r"(?m)^ +(?:-\w, )?(--?[\w-]+)", compiler(command, "-h").stdout)


def test_every_option_is_in_the_docs_the_manual_page_and_the_completion(compiler):
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    page = compiler("--manual").stdout.replace("\\-", "-")
    assert subcommands(compiler) == completions(compiler, "")
    assert "compile" in subcommands(compiler)
    for command in subcommands(compiler):
        assert f"\ndfc {command}" in (ROOT / "docs/command-line.md").read_text()
        section = page.split(f".SS dfc {command} ")[1].split(".SS")[0]
        assert completions(compiler, command, "-") == options_of(compiler, command)
        for option in options_of(compiler, command):
            assert re.search(f"{option}[ `]", docs), (command, option)
            assert option in section


def test_every_command_has_an_example_that_it_takes(compiler):
    for command in subcommands(compiler):
        example = re.search(rf"(?m)^example: dfc ({command}.*)", compiler(command, "--help").stdout)
        assert compiler(*shlex.split(example[1]), "--help").stderr == ""


def test_help_takes_a_command(compiler):
    assert compiler("help").stdout == compiler("help", "-h").stdout == compiler("--help").stdout
    assert compiler("help", "run").stdout == compiler("run", "--help").stdout
    assert "did you mean 'run'?" in compiler("help", "rnu", status=2).stderr


def completions(compiler, *words):
    return [line.split("\t")[0] for line in compiler("--complete", *words).stdout.splitlines()]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("comp", "compile"),
        ("compile a.yaml --tar", "--target"),
        ("compile a.yaml --target sm_1", "sm_100 sm_120"),
        ("run --device = c", "cuda"),
        ("diff --format =", "text json markdown"),
        ("cache v", "verify"),
        ("compile -W ''", "perf"),
        ("compile -o ''", ""),
        ("compile ex", ""),
    ],
)
def test_completion_in_bash(line, offered):
    script = f"""source "$1"; COMP_WORDS=(dfc {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _dfc "$2"; echo "${{COMPREPLY[@]}}" """
    command = ["bash", "-c", script, "-", ROOT / "scripts/completion/dfc.bash", DFC]
    assert subprocess.check_output(command, text=True).strip() == offered


def test_completion_of_an_attached_value(compiler):
    """Zsh and fish leave --option=value as one word."""
    assert completions(compiler, "run", "--device=e") == ["--device=emu"]
    assert completions(compiler, "run", "--workload=") == []
    assert completions(compiler, "cache", "--unknown=v") == []


def test_doctor_says_what_is_found(compiler, mock_gpu):
    report = compiler("doctor").stdout
    assert "missing" not in report
    assert compiler.ptxas() in report
    assert re.search(r"found +GPU 1 +Mock GPU, 108 SMs, runs sm_80\n", report)


def test_doctor_says_what_is_missing(compiler, scale):
    compiler.environment |= {"CUDA_VISIBLE_DEVICES": "", "DFC_CACHE_DIR": str(scale)}
    assert re.findall(r"missing +(\w+)", compiler("doctor").stdout) == ["cache", "GPU"]
    compiler.environment["DFC_PTXAS"] = "absent"
    assert re.search(r"missing +ptxas.*\n.*DFC_PTXAS", compiler("doctor", status=3).stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "usage: dfc"),
        ("compiel a.yaml", "did you mean 'compile'?"),
        ("compile", "PROGRAM is missing"),
        ("compile a.yaml --trget sm_80", "did you mean '--target'?"),
        ("compile a.yaml --tar sm_80", "unknown option"),
        ("compile a.yaml -x", "unknown option '-x'"),
        ("compile a.yaml -o", "-o needs a value"),
        ("compile a.yaml --output=", "--output needs a value"),
        ("compile a.yaml --no-cache=1", "takes no value"),
        ("compile a.yaml --no-cache --cache-dir c", "exclude each other"),
        ("compile a.yaml --target sm_75", "sm_90a"),
        ("compile a.yaml --emit sass", "ptx"),
        ("compile a.yaml -D D", "NAME=VALUE"),
        ("compile a.yaml -D D=1,,2", "empty value"),
        ("compile a.yaml --schedule =1", "KEY=VALUE"),
        ("compile a.yaml -j 0", "an integer from 1"),
        ("compile a.yaml -j 2x", "an integer from 1"),
        ("compile a.yaml -W all", "perf"),
        ("compile a.yaml --unit ../up", "C identifier"),
        ("compile a.yaml" + "".join(f" -D V{i}=0,1" for i in range(70)), "more than 4096 kernels"),
        ("compile a.yaml --depfile-target t", "needs --depfile"),
        ("diff a.json", "NEW is missing"),
        ("diff a b --format xml", "markdown"),
        ("cache purge", "prune"),
        ("cache prune --limit lots", "a size such as"),
        ("cache prune --limit 1X", "a size such as"),
        ("doctor now", "too many"),
        ("run a.yaml b.yaml", "'b.yaml' is one argument too many"),
        ("run a.yaml --target sm_80,sm_86", "one target"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_usage(compiler, words, message):
    result = compiler(*words.split(), status=2)
    assert message in result.stderr
    assert not result.stdout
    assert not compiler.files(".")


def test_every_spelling_of_an_option(compiler, scale):
    spellings = [["-D", "D=32"], ["-DD=32"], ["--define", "D=32"], ["--define=D=32"]]
    lines = {compiler.compile(*words, "--", scale).stdout.split()[-1] for words in spellings}
    assert len(lines) == 1
    assert compiler.artifact("scale.json")["arguments"][0]["shape"] == ["N", 32]


def test_a_cubin_in_place_of_a_text_is_recognized(compiler, scale):
    compiler.compile(scale)
    for words in (["run"], ["explain"], ["diff", "scale.json"]):
        assert "this is compiled code" in compiler(*words, "scale.cubin", status=1).stderr


def test_a_missing_program_is_bad_input(compiler):
    assert "absent.yaml" in compiler.compile("absent.yaml", status=1).stderr
