"""What the network methods share: their input, training patches, architectures and tiled inference."""
