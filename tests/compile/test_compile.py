"""The outputs of `dfc compile`, and what happens when they cannot be made."""

import hashlib
import json
import os

import pytest
from compiling import SCALE
from harness import DFC, FOLDS, SHIPPED_EXAMPLES

LISTINGS = {"schedule": "schedule", "index": "index", "tile": "tile"}
LISTINGS |= {"thread": "thread", "llvm": "ll", "ptx": "ptx"}
SHIPPED = sorted(
    path for path in SHIPPED_EXAMPLES.rglob("*.yaml") if "\nstages:" in path.read_text()
)


@pytest.mark.parametrize("example", SHIPPED, ids=lambda path: path.stem)
def test_an_example_compiles_cleanly(compiler, example):
    # A spill, or a note from ptxas that it serialized something, would be a warning.
    said, name = compiler.compile(example, "-o", "out").stderr, example.stem
    assert said == ""
    files = compiler.files("out")
    assert set(files) == {f"{name}.cubin", f"{name}.json", f"{name}.h"}

    text = files[f"{name}.json"].decode()
    artifact = json.loads(text)
    assert artifact["resources"]["spill_bytes"] == 0
    assert 0 < artifact["resources"]["registers"] <= 255
    assert (
        artifact["resources"]["shared_bytes"] <= artifact["target"]["capabilities"]["shared_bytes"]
    )
    assert artifact["cubin"]["sha256"] == hashlib.sha256(files[f"{name}.cubin"]).hexdigest()
    assert json.dumps(artifact) == json.dumps(artifact, sort_keys=True)
    assert example.name not in text
    assert artifact["fingerprint"].encode() in files[f"{name}.h"]
    compiler.check_header(f"out/{name}.h")


def test_the_fingerprint_is_the_hash_of_the_configuration(compiler, scale):
    compiler.compile(scale)
    artifact = compiler.artifact("scale.json")
    canonical = json.dumps(artifact["configuration"], sort_keys=True, separators=(",", ":"))
    assert artifact["fingerprint"] == hashlib.sha256(canonical.encode()).hexdigest()
    assert artifact["schema_version"] == 1
    assert set(artifact["configuration"]["tools"]) == {"dfc", "dfc_sources", "llvm", "ptxas"}


def test_another_build_of_dfc_has_other_fingerprints(compiler, scale):
    compiler.compile(scale)
    sources = compiler.artifact("scale.json")["configuration"]["tools"]["dfc_sources"].encode()
    other = compiler.folder / "dfc"
    other.write_bytes(DFC.read_bytes().replace(sources, sources[::-1]))
    other.chmod(0o755)
    compiler.environment["DFC_PTXAS"] = compiler.ptxas()
    assert "compiled" in compiler.compile(scale, "-o", "other", executable=other).stdout
    other.unlink()
    fingerprint = compiler.artifact("scale.json")["fingerprint"]
    assert compiler.artifact("other/scale.json")["fingerprint"] != fingerprint


def test_listings_are_written_and_change_nothing_else(compiler, scale):
    compiler.compile(scale, "-o", "plain", "--no-cache")
    compiler.compile(
        scale, "-o", "listed", "--no-cache", *(f"--emit={level}" for level in LISTINGS)
    )
    listed = compiler.files("listed")
    for extension in LISTINGS.values():
        assert listed.pop(f"scale.{extension}")
    assert listed == compiler.files("plain")


def test_a_serialized_wgmma_is_a_warning(compiler, scale):
    note = "(C7515) Potential Performance Loss: wgmma.mma_async instructions are serialized"
    compiler.wrap_ptxas(f'echo "ptxas info    : {note}"\nexec "$real" "$@"')
    assert f"warning: ptxas: {note}" in compiler.compile(scale).stderr


def test_the_artifact_explains_each_operation_by_its_statement(compiler):
    compiler.compile(FOLDS / "gqa_decode.yaml")
    operations = compiler.artifact("gqa_decode.json")["operations"]
    assert all(entry[key] for entry in operations for key in ("instruction", "layout", "reason"))
    named = {(entry["kind"], entry["stage"], entry["statement"]) for entry in operations}
    assert ("reduction", "0.partial", "top = max(m, max(t: s[t]))") in named
    assert ("load", "0.partial", "page[t] = table[b, t // PAGE]") in named
    assert sum(kind == "contraction" for kind, _, _ in named) == 2


def test_a_spill_is_a_warning_on_a_hit_too(compiler, scale):
    compiler.wrap_ptxas(
        '"$real" "$@" 2> >(sed "s/ 0 bytes spill stores/ 24 bytes spill stores/" >&2)'
    )
    miss = compiler.compile(scale)
    assert "warning: scale runs out of registers, and spills 24 bytes" in miss.stderr
    assert compiler.artifact("scale.json")["resources"]["spill_bytes"] == 24
    assert compiler.compile(scale).stderr == miss.stderr


def test_an_output_folder_that_is_a_file(compiler, scale):
    assert "Not a directory" in compiler.compile(scale, "-o", scale, status=1).stderr


def test_a_program_is_never_replaced_by_its_artifact(compiler):
    program = compiler.write(SCALE, "scale.json")
    assert "would replace an input" in compiler.compile(program, status=1).stderr
    assert program.read_text() == SCALE


def test_a_linked_output_stays_a_link_and_a_pipe_a_pipe(compiler, scale):
    target = compiler.write("", "kept/scale.json")
    (compiler.folder / "scale.json").symlink_to(target)
    os.mkfifo(compiler.folder / "pipe")
    reader = os.open(compiler.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    compiler.compile(scale, "--depfile", "pipe")
    assert os.read(reader, 11) == b"scale.cubin"
    os.close(reader)
    assert compiler.artifact(target)["name"] == "scale"
