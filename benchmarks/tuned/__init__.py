"""The tuned kernels: the examples, at the sizes of docs/performance.md."""
