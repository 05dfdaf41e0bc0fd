"""The table of synthesis methods. Each names the module that fulfils `protocol.Method`, loaded on first use."""

UNTRAINED_METHODS = {
    "bulk": "SyntheticCTLib.methods.bulk",
    "threshold": "SyntheticCTLib.methods.threshold",
    "water": "SyntheticCTLib.methods.water",
}
"""Best first."""

TRAINED_METHODS = {
    "forest": "SyntheticCTLib.methods.forest",
    "fuzzy": "SyntheticCTLib.methods.fuzzy",
    "bayes": "SyntheticCTLib.methods.bayes",
    "discriminant": "SyntheticCTLib.methods.discriminant",
    "gmr": "SyntheticCTLib.methods.gmr",
    "dual": "SyntheticCTLib.methods.dual",
    "sinogram": "SyntheticCTLib.methods.sinogram",
    "atlas": "SyntheticCTLib.methods.atlas",
    "patch": "SyntheticCTLib.methods.patch",
    "hybrid": "SyntheticCTLib.methods.hybrid",
    "tissue-unet": "SyntheticCTLib.methods.tissue_unet",
    "cyclegan": "SyntheticCTLib.methods.cyclegan",
    "unet": "SyntheticCTLib.methods.unet",
}

NETWORK_METHODS = ("tissue-unet", "cyclegan", "unet")
"""They need torch, and train to a budget."""
