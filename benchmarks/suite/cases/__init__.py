"""NAME.py makes the data of NAME.yaml, and does its work in PyTorch. See docs/benchmarks.md."""
