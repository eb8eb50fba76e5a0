"""--lineinfo ties the code to the program's lines."""

import re

from compiling import SCALE, renamed

STORE_LINE = SCALE.splitlines().index("      y[i, d] = x[i, d] * FACTOR") + 1


def places_of_stores(ptx):
    """The file and line of each store to global memory."""
    files = dict(re.findall(r'\.file\s+(\d+) "(.*)"', ptx))
    places, place = set(), None
    for line in ptx.splitlines():
        if found := re.match(r"\s+\.loc\s+(\d+) (\d+)", line):
            place = files[found[1]], int(found[2])
        elif "st.global" in line:
            places.add(place)
    return places


def test_each_kernel_of_a_unit_has_its_own_file_and_lines(compiler, scale):
    other = compiler.write("# One line more.\n" + renamed("other"), "other.yaml")
    compiler.compile("scale.yaml", "other.yaml", "--lineinfo", "--unit", "both", "--emit", "ptx")
    ptx = (compiler.folder / "both.ptx").read_text()
    wanted = {(str(scale.resolve()), STORE_LINE), (str(other.resolve()), STORE_LINE + 1)}
    assert places_of_stores(ptx) == wanted
    assert not re.search(r"\.target.*debug", ptx)
    assert b"other.yaml" in (compiler.folder / "both.cubin").read_bytes()


def test_steps_that_share_a_kernel_keep_their_files_and_lines(compiler, scale):
    other = compiler.write("# One line more.\n" + renamed("other"), "other.yaml")
    graph = """\
dfc: 1
name: both
inputs: {x: "f32[4, 64]"}
outputs: {y: "f32[4, 64]", z: "f32[4, 64]"}
graph: [{use: scale.yaml}, {use: other.yaml, bind: {y: z}}]
"""
    compiler.compile(compiler.write(graph, "both.yaml"), "--lineinfo", "--emit", "ptx")
    ptx = (compiler.folder / "both.ptx").read_text()
    wanted = {(str(scale.resolve()), STORE_LINE), (str(other.resolve()), STORE_LINE + 1)}
    assert places_of_stores(ptx[ptx.index(".entry both_2_bundle") :]) == wanted


def test_lines_are_part_of_the_fingerprint_only_with_the_option(compiler):
    def fingerprints(*options):
        found = set()
        for text, name in [(SCALE, "a.yaml"), ("\n" + SCALE, "a.yaml"), (SCALE, "b.yaml")]:
            compiler.compile(compiler.write(text, name), "-o", "out", *options)
            found.add(compiler.artifact("out/scale.json")["fingerprint"])
        return found

    assert len(fingerprints("--lineinfo")) == 3
    assert len(fingerprints()) == 1
    assert b".yaml" not in compiler.files("out")["scale.cubin"]
