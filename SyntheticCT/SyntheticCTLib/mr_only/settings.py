"""Settings of DRRs, attenuation maps, distortion and the cone-beam check."""

import re
from dataclasses import dataclass, field

from DoseEvaluationLib.evaluation_settings import EvaluationSettings, LikeForLikeSettings
from DoseReadyLib.errors import InputError
from DoseReadyLib.settings import Settings, setting

POSITIONS = ("auto", "HFS", "HFP", "HFDL", "HFDR", "FFS", "FFP", "FFDL", "FFDR")
DIRECTIONS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "S": (0, 0, 1), "I": (0, 0, -1)}
VIEW_SOURCES = {"ap": "A", "pa": "P", "lateral": "L", "left": "L", "right": "R"}
"""The side of the patient on which the source stands."""
MOST_PIXELS = 2048
UNSTATED = "unstated"


def _require_point(point_mm: tuple[float, ...], name: str) -> None:
    if len(point_mm) not in (0, 3):
        raise InputError(f"Setting {name} has {len(point_mm)} numbers. Give x, y and z.")


@dataclass(frozen=True)
class DrrSettings(Settings):
    views: tuple[str, ...] = setting(
        (), "Any of ap, pa, left, right and gantry angles in degrees. Without them: a plan's beams, or ap and left."
    )
    isocentre_mm: tuple[float, ...] = setting(
        (), "The isocentre, as x,y,z in DICOM coordinates. Without it: the plan's, or the middle of the body."
    )
    patient_position: str = setting(
        "auto", "How the patient lies for treatment. auto: as in the plan, or else in the CT.", choices=POSITIONS
    )
    field_size_mm: float = setting(400.0, "Width and height of the image at the isocentre.", minimum=20, maximum=800)
    pixel_mm: float = setting(0.8, "Pixel size at the isocentre.", minimum=0.1, maximum=5, advanced=True)
    source_distance_mm: float = setting(
        1000.0,
        "From the source to the isocentre, unless a photon beam states its own.",
        minimum=500,
        maximum=5000,
        advanced=True,
    )
    keep_couch: bool = setting(False, "Also project what lies outside the body.", advanced=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_point(self.isocentre_mm, "isocentre_mm")
        for view in self.views:
            if view.lower() not in VIEW_SOURCES and not re.fullmatch(r"[-+]?\d{1,3}(\.\d*)?", view):
                raise InputError(f'There is no view "{view}". Give {", ".join(VIEW_SOURCES)} or a gantry angle.')
        if self.field_size_mm / self.pixel_mm > MOST_PIXELS:
            raise InputError(f"The DRR would be over {MOST_PIXELS} pixels wide. Give larger pixels or a smaller field.")


@dataclass(frozen=True)
class AttenuationSettings(Settings):
    tube_voltage_kv: float | None = setting(
        None, "The CT's tube voltage in kV. Without it: what the CT states, or else 120.", minimum=80, maximum=140
    )
    smoothing_mm: float = setting(
        0.0, "Full width at half maximum of a Gaussian blur, such as the PET's resolution.", minimum=0, maximum=30
    )


@dataclass(frozen=True)
class DistortionSettings(Settings):
    """What a wrong guess would turn into a wrong image has no default."""

    field_frame: str = setting(
        UNSTATED,
        "scanner: the field is measured from the magnet's isocentre, as a phantom's is, and stays with the magnet. "
        "patient: it is in this image's own DICOM coordinates.",
        choices=(UNSTATED, "scanner", "patient"),
    )
    field_axes: str = setting(
        "",
        "Where the x, y and z of the table or of the vectors point, such as LPS (DICOM), RAS or LAI. "
        "In the scanner's frame, for a patient who lies head first and supine.",
    )
    field_direction: str = setting(
        UNSTATED,
        "Of a field image. true-to-mr: each vector starts at a true position and ends where the MR shows it.",
        choices=(UNSTATED, "true-to-mr", "mr-to-true"),
    )
    magnet_isocentre_mm: tuple[float, ...] = setting(
        (), "For the scanner's frame: where the magnet's isocentre lay, as x,y,z in the image's DICOM coordinates."
    )
    patient_position: str = setting(
        "auto", "For the scanner's frame: how the patient lay. auto: as the image states.", choices=POSITIONS
    )
    beyond_field: str = setting(
        "refuse",
        "Where the body reaches beyond what was measured: refuse, or hold the nearest measured displacement.",
        choices=("refuse", "hold"),
    )
    bandwidth_hz: float | None = setting(
        None, "With a B0 map: the MR's bandwidth in Hz for each acquired pixel.", minimum=5, maximum=1e4, advanced=True
    )
    readout_pixel_mm: float | None = setting(
        None,
        "With a B0 map: the acquired pixel size along the read-out, before any interpolation.",
        minimum=0.05,
        maximum=10,
        advanced=True,
    )
    readout_towards: str = setting(
        UNSTATED,
        "With a B0 map: the side of the patient to which a higher frequency is shifted. Fat is shifted the other way.",
        choices=(UNSTATED, *DIRECTIONS),
        advanced=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_point(self.magnet_isocentre_mm, "magnet_isocentre_mm")
        axes = self.field_axes.upper().translate(str.maketrans("RAI", "LPS"))
        if axes and sorted(axes) != sorted("LPS"):
            raise InputError(
                f'Setting field_axes is "{self.field_axes}". Give one of L and R, one of P and A, and one of S and I.'
            )


@dataclass(frozen=True)
class UndistortionSettings(DistortionSettings):
    correct_intensity: bool = setting(
        True, "Undo the piling up of signal where the MR was squeezed. A CT's values are never scaled.", advanced=True
    )


@dataclass(frozen=True)
class DistortionDoseSettings(Settings):
    distortion: DistortionSettings = field(default_factory=DistortionSettings)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)


@dataclass(frozen=True)
class _RigidlyAlike(LikeForLikeSettings):
    align: str = setting(
        "rigid", "Align the cone-beam CT rigidly, unless a registration is given.", choices=("rigid", "none")
    )


@dataclass(frozen=True)
class ConeBeamSettings(EvaluationSettings):
    alike: _RigidlyAlike = field(default_factory=_RigidlyAlike)
    trust_hu: bool = setting(
        False, "The cone-beam CT's numbers are as good as a CT's, so judge the synthetic CT's numbers by them too."
    )
