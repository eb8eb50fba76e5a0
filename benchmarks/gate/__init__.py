"""The gate: shows, without a GPU, whether a commit changed a kernel's machine code."""
