"""Networks that others trained and published, run as they are."""
