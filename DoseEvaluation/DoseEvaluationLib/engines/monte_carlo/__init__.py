"""The proton Monte Carlo engine."""
