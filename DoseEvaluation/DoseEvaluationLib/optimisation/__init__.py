"""Inverse planning: one objective and one optimiser, for proton spots and photon fluence alike."""
