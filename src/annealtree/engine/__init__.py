"""What the searches share: ranked columns, nodes, leaf losses and the working tree."""
