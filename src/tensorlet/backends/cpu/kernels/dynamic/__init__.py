"""Kernels on tensors whose ranks are fixed, but whose lengths only the run can tell."""
