"""What every torch network shares: the device, the training loop and stored weights."""
