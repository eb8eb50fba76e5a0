"""A GEMM whose rows are not aligned."""

from benchmarks.suite.cases.op_gemm_large import make, operations, peer

__all__ = ["make", "operations", "peer"]
