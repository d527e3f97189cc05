"""Arrays in, arrays out: model folders, runners and kernels."""
