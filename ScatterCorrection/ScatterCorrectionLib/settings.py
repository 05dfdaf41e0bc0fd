"""Settings of the jobs on a scan, put together from those of their steps."""

from dataclasses import dataclass, field

from DoseReadyLib.errors import InputError
from DoseReadyLib.settings import Settings, setting
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.rooster_settings import RoosterSettings
from ScatterCorrectionLib.scanners.settings import ReadSettings
from ScatterCorrectionLib.scatter.settings import KernelSettings, ModelSettings, PriorSettings
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings

USUAL_PHASES = 10
WAYS = {"none": "no correction", "kernels": "kernels", "prior": "the prior", "model": "ScatterNet"}
PATH_SETTINGS = ("breathing_signal", "air_scan")
COUCH_SHIFT = (
    "Move the result into the planning CT's coordinates by the shift that matches the two, as a couch correction "
    "would. Without this it stays where the patient lay."
)


@dataclass(frozen=True)
class DaySettings(Settings):
    """How the day's scan is read, sorted by breathing, and matched with the planning CT."""

    phases: int | None = setting(
        None, "The number of breathing phases; 1 is a 3D image. A 4D job has ten by default.", minimum=1, maximum=20
    )
    bin_by: str = setting(
        "phase", "Sort the frames by their time in the breath, or by its depth.", choices=("phase", "amplitude")
    )
    breathing_signal: str = setting(
        "", "A file with the breathing signal. Without one, it is found in the projections.", advanced=True
    )
    reading: ReadSettings = field(default_factory=ReadSettings)
    virtual_ct: VirtualCtSettings = field(default_factory=VirtualCtSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.phases == 1 and self.breathing_signal:
            raise InputError("A breathing signal is given, but one phase has no use for it. Leave out one of the two.")

    def phase_count(self, suggests_4d: bool) -> int:
        is_4d = suggests_4d or self.breathing_signal or self.bin_by != "phase"
        return self.phases or (USUAL_PHASES if is_4d else 1)


@dataclass(frozen=True)
class CorrectorSettings(Settings):
    kernels: KernelSettings = field(default_factory=KernelSettings)
    prior_correction: PriorSettings = field(default_factory=PriorSettings)
    network: ModelSettings = field(default_factory=ModelSettings)


@dataclass(frozen=True)
class CorrectionSettings(Settings):
    correction: str = setting(
        "auto",
        "How scatter is removed. auto: by the model if there is one, else by the prior, else by kernels. Line "
        "integrals get no kernels, and a corrected scan is left as it is.",
        choices=("auto", "none", "kernels", "prior", "model"),
    )
    day: DaySettings = field(default_factory=DaySettings)
    correctors: CorrectorSettings = field(default_factory=CorrectorSettings)


@dataclass(frozen=True)
class VolumeSettings(Settings):
    method: str = setting(
        "auto",
        "auto: fdk for one phase; for several, ma-rooster with a prior and rooster without. Those two give ten phases "
        "unless told otherwise.",
        choices=("auto", "fdk", "rooster", "ma-rooster"),
    )
    spacing_mm: tuple[float, ...] = setting(
        (),
        "The voxels' size in mm: one number, or x,y,z. By default 1 mm in 3D and 2 mm in 4D, or the detector's pixel "
        "at the isocentre if that is larger.",
        minimum=0.1,
        maximum=20,
        option="spacing",
    )
    size: tuple[int, ...] = setting(
        (),
        "The number of voxels along the patient's x,y,z. By default the image holds the field of view, and with a "
        "prior the whole body.",
        minimum=1,
        maximum=2048,
        advanced=True,
    )
    water_mu_per_mm: float | None = setting(
        None,
        "Water's attenuation per mm in a scan of line integrals. By default the scan's own, or 0.02.",
        minimum=0.001,
        maximum=10,
        advanced=True,
        option="water-mu",
    )
    fdk: FdkSettings = field(default_factory=FdkSettings)
    rooster: RoosterSettings = field(default_factory=RoosterSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.spacing_mm) not in (0, 1, 3):
            raise InputError(f"Setting spacing_mm has {len(self.spacing_mm)} numbers. Give one, or three for x, y, z.")
        if len(self.size) not in (0, 3):
            raise InputError(f"Setting size has {len(self.size)} numbers. Give three, for x, y, z.")

    @property
    def is_4d(self) -> bool:
        return self.method in ("rooster", "ma-rooster")

    def require_phases(self, phases: int | None) -> None:
        if self.is_4d and phases == 1:
            raise InputError(f"The method {self.method} needs several phases. Give --phases 2 or more, or use fdk.")


@dataclass(frozen=True)
class ReconstructionSettings(Settings):
    volume: VolumeSettings = field(default_factory=VolumeSettings)
    projections: CorrectionSettings = field(default_factory=CorrectionSettings)
    complete: bool = setting(True, "With a prior, fill what lies outside the field of view from it.", advanced=True)
    couch_shift: bool = setting(False, COUCH_SHIFT)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.volume.require_phases(self.projections.day.phases)


@dataclass(frozen=True)
class DeformationSettings(Settings):
    """Of a virtual CT that is asked for by itself."""

    day: DaySettings = field(default_factory=DaySettings)
    couch_shift: bool = setting(False, COUCH_SHIFT)


@dataclass(frozen=True)
class LungCaseSettings(Settings):
    seed: int = setting(1, "Another seed gives another patient.", minimum=0, maximum=10**9)
    phases: int = setting(4, "The number of breathing phases; 1 is a patient who lies still.", minimum=1, maximum=20)
    voxel_mm: float = setting(4.0, "The size of the patient's voxels, in mm.", minimum=1.5, maximum=10)
