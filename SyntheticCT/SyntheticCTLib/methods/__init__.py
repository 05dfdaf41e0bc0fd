"""The table of synthesis methods. Each names the module that fulfils `protocol.Method`, loaded on first use."""

UNTRAINED_METHODS = {
    "bulk": "SyntheticCTLib.methods.bulk",
    "water": "SyntheticCTLib.methods.water",
}
"""Best first."""

TRAINED_METHODS = {
    "forest": "SyntheticCTLib.methods.forest",
    "tissue-unet": "SyntheticCTLib.methods.tissue_unet",
    "cyclegan": "SyntheticCTLib.methods.cyclegan",
    "unet": "SyntheticCTLib.methods.unet",
}

NETWORK_METHODS = ("tissue-unet", "cyclegan", "unet")
"""They need torch, and train to a budget."""
