"""Fingerprints, and the cache that they key."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from compiling import SCALE
from harness import EXAMPLES

# Rows of 71 bytes cannot be loaded as vectors, which draws a remark.
SLOW = SCALE.replace("f32[N, D]", "{type: 'u8[N, D]', strides: [D + 7, 1]}", 1)


def reformatted(program):
    """The same program with other comments, spacing, line ends and order of keys."""
    sections = re.split(r"(?m)^(?=\w)", program)
    text = "# a comment\n\n".join(reversed(sections))
    return "---\n" + text.replace(" * ", "   *   ").replace("\n", "\r\n")


def fingerprint(compiler, *words):
    return compiler.compile(*words).stdout.split()[-1]


def test_the_same_bytes_from_any_folder_and_layout(compiler):
    example = EXAMPLES / "gqa_decode.yaml"
    moved = compiler.write(reformatted(example.read_text()), "a folder/other name.yaml")
    compiler.compile(example, "-o", "first", "--no-cache", "--emit", "ptx")
    compiler.compile(moved, "-o", "deep/second", "--no-cache", "--emit", "ptx")
    assert compiler.files("first") == compiler.files("deep/second")
    assert not compiler.cache.exists()


def test_what_cannot_change_the_output_keeps_the_fingerprint(compiler, scale):
    same_workload = compiler.write('{"N": 5}', "workload.json")
    variations = [
        [scale],
        [compiler.write(reformatted(SCALE), "moved/program.yaml")],
        [scale, "-o", "elsewhere", "-j", "3", "-W", "perf", "--emit", "llvm"],
        [scale, "--embed", "--depfile", "scale.d", "--diagnostics", "json"],
        [scale, "--target", "sm_90a", "-D", "D=64", "--workload", same_workload],
    ]
    assert len({fingerprint(compiler, *words) for words in variations}) == 1


def test_what_can_change_the_output_changes_the_fingerprint(compiler, scale):
    variations = [
        [scale],
        [compiler.write(SCALE.replace("* FACTOR", "+ FACTOR"), "edited.yaml")],
        [
            compiler.write(
                SCALE.replace("f32[N, D]", "{type: 'f32[N, D]', align: 4}"), "aligned.yaml"
            )
        ],
        [compiler.write(SCALE + "assume: [N > 0]\n", "assuming.yaml")],
        [scale, "-D", "FACTOR=3.0"],
        [scale, "-D", "N=5"],
        [scale, "--schedule", "pdl=true"],
        [scale, "--workload", compiler.write("N: 5000", "workload.yaml")],
        [scale, "--target", "sm_80"],
    ]
    seen = {fingerprint(compiler, *words) for words in variations}
    compiler.wrap_ptxas(
        '[[ $1 == --version ]] || exec "$real" "$@"\n"$real" "$@" | sed "/release/s/$/1/"'
    )
    seen.add(fingerprint(compiler, scale))
    assert len(seen) == len(variations) + 1


def test_a_hit_writes_all_that_a_miss_would(compiler, scale):
    listings = ["--emit", "ptx,llvm", "--emit", "tile", "--embed"]
    compiler.compile(scale, "-o", "fresh", "--no-cache", *listings)
    assert "compiled" in compiler.compile(scale, "-o", "plain").stdout
    compiler.compile(scale, "-o", "listed", *listings)
    assert "cached" in compiler.compile(scale, "-o", "hit", *listings).stdout
    assert "cached" in compiler.compile(scale, "-o", "plain hit").stdout
    assert compiler.files("fresh") == compiler.files("listed") == compiler.files("hit")
    assert compiler.files("plain") == compiler.files("plain hit")


def test_a_hit_warns_at_the_lines_of_the_file_at_hand(compiler):
    assert compiler.compile(compiler.write(SLOW, "first.yaml")).stderr == ""
    second = compiler.write(reformatted(SLOW), "second.yaml")
    hit = compiler.compile(second, "-W", "perf")
    assert "cached" in hit.stdout
    assert re.search(r"second.yaml:\d+:\d+: warning", hit.stderr)
    assert hit.stderr == compiler.compile(second, "-W", "perf", "--no-cache").stderr


def test_a_damaged_entry_is_rebuilt(compiler, scale):
    compiler.compile(scale, "-o", "first")
    for path in compiler.cache.iterdir():
        contents = bytearray(path.read_bytes())
        contents[-2] ^= 1
        path.write_bytes(contents)
    assert "compiled" in compiler.compile(scale, "-o", "second").stdout
    assert compiler.files("first") == compiler.files("second")
    assert "cached" in compiler.compile(scale).stdout


def test_an_unusable_cache_is_a_warning(compiler, scale):
    result = compiler.compile(scale, "-o", "out", "--cache-dir", scale)
    assert result.stderr.count("warning: cannot write to the cache") == 1
    assert "scale.cubin" in compiler.files("out")


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        (["HOME"], "HOME/.cache/dfc"),
        (["HOME", "XDG_CACHE_HOME"], "XDG_CACHE_HOME/dfc"),
        (["HOME", "XDG_CACHE_HOME", "DFC_CACHE_DIR"], "DFC_CACHE_DIR"),
    ],
)
def test_where_the_cache_is(compiler, scale, variables, place):
    compiler.environment |= {"XDG_CACHE_HOME": "", "DFC_CACHE_DIR": ""}
    compiler.environment |= {variable: str(compiler.folder / variable) for variable in variables}
    compiler.compile(scale)
    assert {path.parent for path in compiler.folder.rglob("*.outputs")} == {compiler.folder / place}


def test_many_compiles_at_once_on_one_cache_and_folder(compiler, scale):
    with ThreadPoolExecutor(32) as pool:
        results = pool.map(lambda _: compiler.compile(scale, "-q", "-o", "out"), range(32))
    assert {result.stdout + result.stderr for result in results} == {""}
    compiler.compile(scale, "-o", "alone", "--no-cache")
    assert compiler.files("out") == compiler.files("alone")
    assert not list(compiler.cache.glob(".*"))


def entry_of(compiler, scale, factor):
    return next(compiler.cache.glob(f"{fingerprint(compiler, scale, f'-DFACTOR={factor}')}*"))


def summary(compiler, *words, **options):
    lines = compiler("cache", *words, **options).stdout.splitlines()
    return dict(line.split(maxsplit=1) for line in lines)


def test_the_cache_keeps_to_its_limit_by_dropping_what_was_used_longest_ago(compiler, scale):
    oldest, second, third = (entry_of(compiler, scale, factor) for factor in (3, 4, 5))
    for age, entry in enumerate([third, second, oldest]):
        os.utime(entry, (1000 - age, 1000 - age))
    assert entry_of(compiler, scale, 3) == oldest
    compiler.environment["DFC_CACHE_LIMIT"] = str(int(3.5 * oldest.stat().st_size))
    newest = entry_of(compiler, scale, 6)
    assert set(compiler.cache.glob("*.outputs")) == {oldest, third, newest}


def test_show_verify_prune_and_clear(compiler, scale):
    assert summary(compiler) == {
        "folder": str(compiler.cache),
        "entries": "0",
        "size": "0 bytes",
        "limit": "1.0 GiB",
    }
    sound, damaged = entry_of(compiler, scale, 3), entry_of(compiler, scale, 4)
    assert summary(compiler, "verify")["damaged"] == "0"
    damaged.write_bytes(damaged.read_bytes()[:-1])
    assert f"{damaged} is damaged" in compiler("cache", "verify", status=1).stderr

    assert summary(compiler, "prune", "--limit", "1.5 MiB")["limit"] == "1.5 MiB"
    assert list(compiler.cache.glob("*.outputs")) == [sound]
    summary(compiler, "prune", "--limit=1k")
    assert not sound.exists()
    entry_of(compiler, scale, 3)
    assert summary(compiler, "clear")["entries"] == "0"
    assert not list(compiler.cache.iterdir())


def test_only_the_caches_own_files_are_removed(compiler):
    kept = {"notes.txt", "0" * 64 + ".json", ".dfc-in-use.tmp"}
    for name in kept:
        compiler.write("text", f"cache/{name}")
    os.utime(compiler.write("text", "cache/.dfc-abandoned.tmp"), (0, 0))
    compiler("cache", "clear")
    assert set(compiler.files("cache")) == kept


def test_the_version_of_ptxas_is_remembered_though_a_script_comes_later(compiler, scale):
    real = Path(compiler.ptxas())
    if real.read_bytes()[:4] != b"\x7fELF":
        pytest.skip("the only ptxas is a script")
    script = compiler.write("#!/bin/sh\nexit 1\n", "later/ptxas")
    script.chmod(0o755)
    compiler.environment["PATH"] = f"{real.parent}:{script.parent}"
    compiler.compile(scale)
    assert len(list(compiler.cache.glob("*.ptxas"))) == 1
