"""Scans as scanners and RTK store them."""
