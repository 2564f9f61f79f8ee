"""C++ and CUDA sources of the op library, installed as `backport_ops.kernels`."""
