"""Several programs, variants and units in one compile."""

import itertools
import re

from compiling import SCALE, renamed
from harness import EXAMPLES

RING_SHAPES = [(266, 138, 44, 576), (266, 138, 44, 8), (145, 17, 21, 2048), (145, 17, 21, 5120)]


def cubins(compiler, folder):
    return sorted(name[:-6] for name in compiler.files(folder) if name.endswith(".cubin"))


def ring_programs(compiler):
    programs = []
    for shape in RING_SHAPES:
        name = f"ring{shape[-1]}"
        text = renamed(name, (EXAMPLES / "ring_copy.yaml").read_text())
        for const, value in zip(["BIG", "SMALL", "LAYERS", "F"], shape, strict=True):
            text = re.sub(rf"(?m)^  {const}: \d+", f"  {const}: {value}", text)
        programs.append(compiler.write(text, f"{name}.yaml"))
    return programs


def test_variants_are_named_by_their_values(compiler, scale):
    result = compiler.compile(scale, "-o", "out", "-D", "D=32,max(8, 16)", "-D", "FACTOR=-0.5,2")
    names = [f"scale_D{d}_FACTOR{factor}" for d in ("32", "max_8_16_") for factor in ("m0p5", "2")]
    assert re.findall(r"(?m)^\w+", result.stdout) == names
    assert cubins(compiler, "out") == sorted(names)
    assert compiler.artifact(f"out/{names[-1]}.json")["arguments"][0]["shape"] == ["N", 16]
    compiler.check_header(*(f"out/{name}.h" for name in names))


def test_each_program_takes_the_defines_that_it_has(compiler, scale):
    other = compiler.write(re.sub(r"\bD\b", "WIDTH", renamed("other")), "other.yaml")
    compiler.compile(scale, other, "-o", "out", "-D", "D=16,32")
    assert cubins(compiler, "out") == ["other", "scale_D16", "scale_D32"]
    assert "WIDHT" in compiler.compile(scale, other, "-D", "WIDHT=8", status=1).stderr


def test_a_failure_does_not_stop_the_others(compiler, scale):
    broken = compiler.write(renamed("broken").replace("x[i, d]", "z[i, d]"), "broken.yaml")
    result = compiler.compile(broken, "absent.yaml", scale, "-o", "out", status=1)
    assert "broken.yaml was not built" in result.stderr
    assert cubins(compiler, "out") == ["scale"]

    result = compiler.compile(scale, "-D", "D=8,oops+,16", "--unit", "all", "-o", "unit", status=1)
    assert "variant Doops_ was not built" in result.stderr
    assert sorted(compiler.artifact("unit/all.json")["kernels"]) == ["scale_D16", "scale_D8"]


def test_two_kernels_of_one_name_are_an_error(compiler, scale):
    twin, other = compiler.write(SCALE, "twin.yaml"), compiler.write(renamed("other"), "other.yaml")
    result = compiler.compile(scale, other, twin, "-o", "out", status=1)
    assert re.search(r"two kernels are named 'scale'.*scale.yaml.*twin.yaml", result.stderr)
    assert cubins(compiler, "out") == ["other"]
    assert "named 'scale_D8'" in compiler.compile(scale, "-D", "D=8,8", status=1).stderr


def test_a_kernel_is_the_same_whatever_is_compiled_before_or_beside_it(compiler):
    programs = ring_programs(compiler)
    options = ["--no-cache", "--emit", "ptx"]
    for program in programs:
        compiler.compile(program, "-o", "alone", *options)
    for number, order in enumerate(itertools.permutations(programs)):
        compiler.compile(*order, "-o", number, "-j", 4 if number % 4 == 3 else 1, *options)
        assert compiler.files(str(number)) == compiler.files("alone")


def test_a_unit_is_the_same_in_any_order_and_from_the_cache(compiler):
    programs = ring_programs(compiler)
    compiler.compile(*programs, "--unit", "rings", "-o", "forward")
    compiler.compile(*programs[::-1], "--unit", "rings", "-o", "backward", "--no-cache")
    assert "cached" in compiler.compile(*programs[::-1], "--unit", "rings", "-o", "hit").stdout
    files = compiler.files("forward")
    assert files == compiler.files("backward") == compiler.files("hit")
    assert set(files) == {"rings.cubin", "rings.h", "rings.json"}
    assert b"DfcStatus rings_launch(" in files["rings.h"]
    kernels = compiler.artifact("forward/rings.json")["kernels"]
    assert set(kernels) == {program.stem for program in programs}
    assert all(kernel["resources"]["registers"] > 0 for kernel in kernels.values())
    compiler.check_header("forward/rings.h")


def launchers(compiler, header):
    return set(re.findall(r"DfcStatus (\w+)_launch\(", (compiler.folder / header).read_text()))


def test_a_unit_of_unlike_programs_picks_within_each(compiler, scale):
    result = compiler.compile(scale, EXAMPLES / "rmsnorm.yaml", "-D", "D=64,128", "--unit", "all")
    assert result.stderr == ""
    endings = itertools.product(["scale", "rmsnorm"], ["", "_D64", "_D128"])
    assert launchers(compiler, "all.h") == {f"all_{name}{variant}" for name, variant in endings}
    compiler.check_header("all.h")


def test_variants_that_no_argument_tells_apart_go_by_name(compiler, scale):
    result = compiler.compile(scale, "-D", "FACTOR=2,3", "--unit", "scale")
    assert "cannot pick a variant of scale" in result.stderr
    assert launchers(compiler, "scale.h") == {"scale_scale_FACTOR2", "scale_scale_FACTOR3"}
    compiler.check_header("scale.h")
