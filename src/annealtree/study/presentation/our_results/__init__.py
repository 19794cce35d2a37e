"""Chapter 8, our own results: one module a section, drawn from the saved benchmarks."""
