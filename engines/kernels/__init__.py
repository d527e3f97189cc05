"""Fused CUDA kernels beside their plain array definitions."""
