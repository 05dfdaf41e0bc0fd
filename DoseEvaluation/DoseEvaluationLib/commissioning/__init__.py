"""Fitting a machine to the clinic's measurements."""
