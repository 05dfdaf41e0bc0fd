"""The breathing of the patient during a scan: its signal, its bins, and a plot to check them by."""
