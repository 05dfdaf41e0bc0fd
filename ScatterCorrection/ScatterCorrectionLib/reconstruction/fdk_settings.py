"""Settings of filtered back projection."""

from dataclasses import dataclass

from DoseReadyLib.settings import Settings, setting


@dataclass(frozen=True)
class FdkSettings(Settings):
    fdk_smoothing_mm: float = setting(
        0.0, "Standard deviation of a Gaussian blur that lowers the noise of FDK.", minimum=0, maximum=20, advanced=True
    )
    extend_truncated: bool = setting(
        True, "Continue a body that is wider than the detector as an oval of water.", advanced=True
    )
    fdk_device: str = setting("auto", "Where FDK runs.", choices=("auto", "cpu", "cuda"), advanced=True)
