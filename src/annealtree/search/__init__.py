"""What runs the kernels: settings, threads, time limits and tuning. Arrays in, a tree out."""
