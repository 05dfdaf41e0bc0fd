"""From cone-beam projections to corrected 3D and 4D CT."""
