"""A scanned proton plan."""

from dataclasses import dataclass, field

import numpy as np

from DoseEvaluationLib.engines.proton_machine import GENERIC, ProtonMachine
from DoseEvaluationLib.engines.shifter_materials import WATER, Material
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.provenance import Provenance

RBE = 1.1


@dataclass(frozen=True, eq=False)
class Layer:
    energy_mev: float
    """Nominal."""
    spots_mm: FloatArray
    """(n, 2) positions in the isocentre's plane, along IEC GANTRY x and y."""
    weights: FloatArray
    """Each spot's meterset in one fraction, in the plan's `meterset_unit`."""
    paintings: int = 1
    """How often the layer is scanned. The weights are those of all its scans together."""


@dataclass(frozen=True)
class RangeShifter:
    water_thickness_mm: float
    """NaN where the plan leaves it to the machine, until `meterset` has put the beam on one."""
    distance_mm: float
    """From the isocentre to the face nearest the patient."""
    identifier: str = ""
    material: Material = WATER
    distance_is_snout: bool = False
    """The plan gives only the snout's position."""

    @property
    def thickness_mm(self) -> float:
        return self.water_thickness_mm / self.material.stopping_power


@dataclass(frozen=True)
class StatedDose:
    """The RBE-weighted dose that a planning system says one beam gives in one fraction."""

    dose_gy: float
    point_mm: tuple[float, ...] | None = None
    water_depth_mm: float | None = None


@dataclass(frozen=True, eq=False)
class IonBeam:
    name: str
    geometry: BeamGeometry
    source_distances_mm: tuple[float, float]
    """From the isocentre to the virtual sources of scanning along x and y."""
    layers: tuple[Layer, ...]
    """They and their spots are in the order of delivery."""
    range_shifter: RangeShifter | None = None
    stated_dose: StatedDose | None = None
    machine: ProtonMachine = GENERIC
    bolus_roi_numbers: tuple[int, ...] = ()

    @property
    def spots_mm(self) -> FloatArray:
        return np.concatenate([layer.spots_mm for layer in self.layers])

    @property
    def shifter_water_mm(self) -> float:
        return self.range_shifter.water_thickness_mm if self.range_shifter else 0.0

    @property
    def spot_count(self) -> int:
        return len(self.spots_mm)


@dataclass(frozen=True, eq=False)
class IonPlan:
    beams: tuple[IonBeam, ...]
    fractions: int = 1
    prescription_gy: float | None = None
    """RBE-weighted, over all fractions; None where the plan does not state one."""
    target_name: str = ""
    meterset_unit: str = "NP"
    """NP (number of protons) or MU."""
    provenance: Provenance = field(default_factory=Provenance)
    """`plan_uid` is the plan's SOP Instance UID."""
    structure_set_uid: str = ""

    @property
    def named(self) -> str:
        """How an error message calls the plan."""
        return self.provenance.named("plan")
