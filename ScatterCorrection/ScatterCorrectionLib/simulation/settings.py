"""Settings of a simulated scan."""

from dataclasses import dataclass

from DoseReadyLib.errors import InputError
from DoseReadyLib.settings import Settings, setting

MOST_PIXELS = 2**30


@dataclass(frozen=True)
class SimulationSettings(Settings):
    scanner: str = setting("elekta", "The make whose geometry and beam are used.", choices=("elekta", "varian"))
    mode: str = setting(
        "shifted",
        "A full turn with the detector shifted or centred, or a short scan of 200 degrees.",
        choices=("shifted", "full", "short"),
    )
    frames: int = setting(660, "The number of projections.", minimum=1, maximum=10_000)
    columns: int = setting(512, "The pixels across the detector.", minimum=16, maximum=2048)
    kvp: float | None = setting(None, "The tube voltage: 120 for Elekta and 125 for Varian.", minimum=70, maximum=150)
    mas_per_frame: float = setting(1.6, "Tube current times pulse length, in mAs.", minimum=0.001, maximum=100)
    duration_s: float = setting(120.0, "The time that the scan takes, in seconds.", minimum=1, maximum=1200)
    isocentre_mm: tuple[float, ...] | None = setting(
        None, "The isocentre in the CT as x,y,z in mm; by default the patient's centre of mass.", option="isocentre"
    )
    treatment_couch: bool = setting(False, "Replace whatever lies outside the body by a carbon-fibre couch top.")
    bow_tie: bool = setting(True, "Shape the beam with a bow-tie filter.", advanced=True)
    scatter: bool = setting(True, "Add the photons that scatter in the patient.", advanced=True)
    noise: bool = setting(True, "Add quantum and electronic noise.", advanced=True)
    period_s: float = setting(4.0, "The mean length of a breath in seconds, for a 4D CT.", minimum=1, maximum=20)
    irregularity: float = setting(
        0.15, "How much breaths vary in length and depth, as a share of each.", minimum=0, maximum=0.4
    )
    voxel_mm: float = setting(
        1.0, "The voxels that rays pass through. Keep them finer than you reconstruct.", minimum=0.25, maximum=10
    )
    photons: int = setting(
        150_000, "The photons followed for each view of the scatter.", minimum=1000, maximum=10**8, advanced=True
    )
    scatter_step_deg: float = setting(
        10.0, "The angle between those views, in degrees.", minimum=1, maximum=45, advanced=True
    )
    seed: int = setting(1, "The same seed gives the same scan.", minimum=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.isocentre_mm is not None and len(self.isocentre_mm) != 3:
            raise InputError(f"Setting isocentre_mm has {len(self.isocentre_mm)} numbers. Give three, for x, y, z.")
        if self.frames * self.columns**2 > MOST_PIXELS:
            raise InputError(
                f"{self.frames} frames of {self.columns} columns are more than the {MOST_PIXELS / 1e6:.0f} million "
                "pixels that a simulated scan may have. Choose fewer of either."
            )
