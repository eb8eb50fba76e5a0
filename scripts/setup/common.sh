# shellcheck shell=bash
# What the build needs and how to tell that it is there, for `check` and `install`.

: "${DFC_TOOLS:=$PWD/.tools}" "${CC:=cc}"

readonly LLVM_MAJOR=22

have() {
    command -v "$1" >/dev/null
}

have_header() {
    echo "#include <$1>" | $CC -E -x c - >/dev/null 2>&1
}

have_library() {
    [[ $($CC -print-file-name="$1" 2>/dev/null) == /* ]]
}

# The Debian packages that the build lacks, one a line.
missing_packages() {
    have "${CC%% *}" && have_header stdio.h || echo gcc libc6-dev
    have_library libstdc++.a || echo g++
    have_header yaml.h || echo libyaml-dev
    have_header jansson.h || echo libjansson-dev
    have_header openssl/sha.h || echo libssl-dev
    have_header archive.h || echo libarchive-dev
    have_header nettle/aes.h || echo nettle-dev
    have_header bzlib.h || echo libbz2-dev
    have_header lzma.h || echo liblzma-dev
    have_header zlib.h || echo zlib1g-dev
    have_header zstd.h || echo libzstd-dev
}

is_usable_llvm() {
    [[ $("$1" --version 2>/dev/null) == "$LLVM_MAJOR".* && -f $("$1" --includedir)/llvm-c/Core.h ]]
}

# Prints the path of an llvm-config of the right version, or fails.
find_llvm() {
    local candidates=("$DFC_TOOLS/llvm/bin/llvm-config" "llvm-config-$LLVM_MAJOR" llvm-config)
    [[ -z ${LLVM_CONFIG:-} ]] || candidates=("$LLVM_CONFIG")
    for candidate in "${candidates[@]}"; do
        is_usable_llvm "$candidate" && command -v "$candidate" && return
    done
    return 1
}

# Prints the folder of a cuda.h from CUDA 12 or later, or fails.
find_cuda_headers() {
    local folder
    for folder in "${CUDA_HOME:-/usr/local/cuda}/include" /usr/include "$DFC_TOOLS/include"; do
        grep -qsE '^#define CUDA_VERSION (1[2-9]|[2-9][0-9])[0-9]{3}' "$folder/cuda.h" || continue
        echo "$folder"
        return
    done
    return 1
}
