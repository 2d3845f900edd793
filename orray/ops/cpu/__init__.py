"""Kernels for CPUs. Each gives what torch gives, but for rounding, and takes channels last."""
