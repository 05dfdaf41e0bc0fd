"""From projections to volumes."""
