"""One fair benchmark: every method on the same patients, each left out of its training."""
