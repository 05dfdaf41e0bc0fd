"""Settings of synthesis, alignment and training."""

from dataclasses import dataclass, field
from typing import Any

from DoseReadyLib.contrasts import CONTRASTS
from DoseReadyLib.settings import Settings, setting
from SyntheticCTLib.atlases.settings import AtlasSettings
from SyntheticCTLib.methods import TRAINED_METHODS, UNTRAINED_METHODS
from SyntheticCTLib.networks.settings import NetworkSettings

STOPPING_POWER = "stopping-power"
PATH_SETTINGS = ("checkpoints", "start_from", "ct_calibration")


@dataclass(frozen=True)
class PreparationSettings(Settings):
    correct_bias: bool = setting(True, "Remove the slow shading of the MR.", advanced=True)
    scale_ute_by_soft_tissue: bool = setting(
        True, "Take the scale of UTE images from soft tissue. Otherwise it can come from lung or bone.", advanced=True
    )


@dataclass(frozen=True)
class SynthesisSettings(Settings):
    method: str | None = setting(
        None,
        "How to make the CT. Left out, it is the model's method, or bulk without a model.",
        choices=(*UNTRAINED_METHODS, *TRAINED_METHODS),
    )
    contrasts: tuple[str, ...] = setting(
        (),
        "What each MR is, in the order given. Left out, file names such as mr_fat tell, or else the model's order.",
        choices=CONTRASTS,
    )
    tissues: str = setting(
        "",
        "For bulk with structures: NAME=tissue or NAME=HU, one a line, such as Femur=bone or Rectum=-1000.",
        option="tissue",
        lines=True,
    )
    accept_unfit: bool = setting(
        False, "Make the CT even of an input whose contrast, site or metal fails its check. The CT is marked so."
    )
    preparation: PreparationSettings = field(default_factory=PreparationSettings)


@dataclass(frozen=True)
class AlignmentSettings(Settings):
    deformable: bool = setting(True, "After the rigid step, deform the CT's soft tissue to match the MR.")
    start: str = setting(
        "auto",
        "Where the search starts: from the images' coordinates, or with the two bodies' centres together. "
        "auto takes the centres when the DICOM frames of reference differ.",
        choices=("auto", "coordinates", "centres"),
        advanced=True,
    )
    control_spacing_mm: float = setting(
        12.0, "The finest detail of the deformation, in mm.", minimum=6, maximum=100, advanced=True
    )
    preparation: PreparationSettings = field(default_factory=PreparationSettings)


@dataclass(frozen=True)
class ForestSettings(Settings):
    trees: int = setting(32, "Trees in each pass of the forest.", minimum=4, maximum=400, advanced=True)
    passes: int = setting(
        3,
        "The most forests in a row; each later one also sees the CT that the last predicted.",
        minimum=1,
        maximum=8,
        advanced=True,
    )
    samples: int = setting(
        200_000, "Training voxels in all, shared between the patients.", minimum=1000, maximum=5_000_000, advanced=True
    )
    selected_features: int = setting(
        48, "How many of the MR's features to keep.", minimum=4, maximum=500, advanced=True
    )


@dataclass(frozen=True)
class VoxelSettings(Settings):
    clusters: int = setting(160, "For fuzzy: how many clusters to find.", minimum=3, maximum=500, advanced=True)
    components: int = setting(
        6, "For bayes, discriminant and gmr: Gaussians for each range of HU.", minimum=1, maximum=30, advanced=True
    )
    neighbour_weight: float = setting(
        0.15, "For bayes: how much a voxel follows its neighbours' classes.", minimum=0, maximum=10, advanced=True
    )
    spatial_features: bool = setting(
        True, "For gmr: also use where a voxel lies in the body and the shapes around it.", advanced=True
    )


@dataclass(frozen=True)
class LearningSettings(Settings):
    """Of every method that learns."""

    seed: int = setting(0, "The same seed gives the same model.", minimum=0, maximum=2**31 - 1, advanced=True)
    tube_voltage_kv: float | None = setting(
        None, "Of the CTs whose files do not state it. The model records it.", minimum=40, maximum=200, advanced=True
    )
    mixed_voltages: bool = setting(False, "Learn from CTs of different tube voltages.", advanced=True)
    alignment: AlignmentSettings = field(default_factory=AlignmentSettings)
    voxels: VoxelSettings = field(default_factory=VoxelSettings)
    atlases: AtlasSettings = field(default_factory=AtlasSettings)
    forest: ForestSettings = field(default_factory=ForestSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)

    def recorded(self) -> dict[str, Any]:
        """The values that a model or a report may hold. A path can name a patient."""
        return {name: value for name, value in self.values().items() if name not in PATH_SETTINGS}


@dataclass(frozen=True)
class OutputSettings(Settings):
    predicts: str = setting(
        "hu", "CT numbers, or proton stopping power, which then needs no HU curve.", choices=("hu", STOPPING_POWER)
    )
    ct_calibration: str = setting(
        "", "CSV table of the training CTs' HU and stopping power or density. The model records it.", advanced=True
    )
    ct_scanner: str = setting("", "A name for the CTs' scanner and protocol, for the notes.", advanced=True)


@dataclass(frozen=True)
class _MethodChoice(Settings):
    method: str = setting("unet", "The method to train.", choices=tuple(TRAINED_METHODS))


@dataclass(frozen=True)
class TrainingSettings(LearningSettings, _MethodChoice):
    """The order of the bases puts the method first in help and panel."""

    output: OutputSettings = field(default_factory=OutputSettings)
