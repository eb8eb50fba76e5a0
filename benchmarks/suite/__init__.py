"""The suite: seventy kernels as users write them, each beside the same work in PyTorch."""
