"""The kernels that the searches share: ranked columns, nodes, leaf losses and the split sweep."""
