"""Scatter and beam hardening, removed from projections by kernels, with a prior CT, or by ScatterNet."""
