"""Sorts and selections, against those of PyTorch."""
