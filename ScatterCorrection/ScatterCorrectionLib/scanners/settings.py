"""What a scan's files may leave unsaid."""

from dataclasses import dataclass

from DoseReadyLib.errors import InputError
from DoseReadyLib.settings import Settings, setting

PATIENT_POSITIONS = ("HFS", "HFP", "HFDL", "HFDR", "FFS", "FFP", "FFDL", "FFDR")


@dataclass(frozen=True)
class ReadSettings(Settings):
    patient_position: str | None = setting(
        None, "How the patient lay. By default what the scan states, or else HFS.", choices=PATIENT_POSITIONS
    )
    isocentre_mm: tuple[float, ...] | None = setting(
        None,
        "The isocentre in patient coordinates (LPS), as X,Y,Z. By default what the scan states, or else 0,0,0.",
        option="isocentre",
    )
    air_scan: str | None = setting(
        None, "A scan or one frame without patient and couch, with the same voltage, filter and detector position."
    )
    elekta_filter: str | None = setting(
        None,
        "F1 for Elekta's bow-tie, and F0 for none. By default what the export states, or else F1 if the detector is "
        "shifted.",
        choices=("F0", "F1"),
        advanced=True,
    )
    detector_binning: int | None = setting(
        None,
        "Pixels a side to merge into one. By default a scanner's frames are binned to about 0.8 mm, and an RTK stack "
        "is left as it is.",
        minimum=1,
        maximum=16,
        advanced=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.isocentre_mm is not None and len(self.isocentre_mm) != 3:
            raise InputError(f"Setting isocentre_mm has {len(self.isocentre_mm)} values. Give three: X,Y,Z.")
