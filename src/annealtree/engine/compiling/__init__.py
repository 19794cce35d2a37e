"""How a function becomes a kernel. Only this folder relies on numba's internals."""
