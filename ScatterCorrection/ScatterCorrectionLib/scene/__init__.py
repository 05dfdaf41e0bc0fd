"""The logic on MRML nodes, and the panel."""
