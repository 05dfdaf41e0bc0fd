"""A linear accelerator as the photon engine sees it. Lengths across the beam are in the isocentre's plane."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from DoseEvaluationLib.machine_files import require_within
from DoseReadyLib.errors import InputError

LOWEST_MEV, HIGHEST_MEV = 0.05, 25.0


@dataclass(frozen=True)
class Calibration:
    """The dose of one monitor unit on the axis of a square field in water."""

    gy_per_mu: float = 0.01
    ssd_mm: float = 1000.0
    depth_mm: float | None = None
    """None is the depth of the dose maximum."""
    field_mm: float = 100.0

    def __post_init__(self) -> None:
        require_within("gy_per_mu", self.gy_per_mu, 0.003, 0.03)
        require_within("ssd_mm", self.ssd_mm, 600, 1500)
        require_within("field_mm", self.field_mm, 30, 400)
        if self.depth_mm is not None:
            require_within("depth_mm", self.depth_mm, 10, 250)

    @property
    def description(self) -> str:
        depth = "the dose maximum" if self.depth_mm is None else f"{self.depth_mm:g} mm depth"
        field = f"{self.field_mm:g} mm field at {self.ssd_mm:g} mm SSD"
        return f"{100 * self.gy_per_mu:.4g} cGy per MU at {depth} of a {field}"


@dataclass(frozen=True)
class LeafModel:
    """Of one layer of leaves."""

    transmission: float
    """Through and between closed leaves."""
    offset_mm: float
    """How much wider each leaf's opening acts than the plan states: half the dosimetric leaf gap."""
    tip_mm: float = 3.0
    """Length of the rounded end that lets a part of the beam through."""
    tongue_mm: float = 0.3
    """How far a leaf's side shades its neighbour's opening."""

    def __post_init__(self) -> None:
        require_within("transmission", self.transmission, 0, 0.1)
        require_within("offset_mm", self.offset_mm, -3, 3)
        require_within("tip_mm", self.tip_mm, 0, 10)
        require_within("tongue_mm", self.tongue_mm, 0, 1)


@dataclass(frozen=True)
class WedgeModel:
    """A physical or motorised wedge, by the plan's wedge ID. The angle is the filter's own: 60 for a motorised one."""

    name: str
    angle_deg: float
    factor: float
    """Dose on the axis with the wedge over that without, at 100 mm depth in a 100 mm field."""

    def __post_init__(self) -> None:
        require_within("angle_deg", self.angle_deg, 1, 65)
        require_within("factor", self.factor, 0.1, 1)


@dataclass(frozen=True)
class BeamModel:
    """One energy with or without its flattening filter."""

    energy_mv: float
    is_unflattened: bool
    energies_mev: tuple[float, ...]
    energy_fluence: tuple[float, ...]
    """The share of the energy fluence on the axis that each of `energies_mev` carries, on any scale."""
    radii_mm: tuple[float, ...]
    off_axis_ratios: tuple[float, ...]
    """Primary kerma in air at each radius over that on the axis. The last value holds beyond."""
    off_axis_softening: float = 1.0
    """1 is the fall of the half-value layer behind a flattening filter, 0 none."""
    source_sigma_mm: tuple[float, float] = (1.0, 1.0)
    """Blur of the field's edges along x and y."""
    head_scatter: tuple[tuple[float, float], ...] = ()
    """(share of the direct fluence, sigma in mm) of each broad source."""
    electron_share: float = 0.0
    """Surface dose from the head's electrons in a very large field, over the primary kerma."""
    electron_range_mm: float = 4.0
    """The depth in which that dose falls by a factor of e."""
    jaw_transmission: float = 0.003
    calibration: Calibration = Calibration()
    leaves: LeafModel | None = None
    """None takes typical values for the collimator that the plan's leaf widths point to."""
    wedges: tuple[WedgeModel, ...] = ()

    def __post_init__(self) -> None:
        require_within("energy_mv", self.energy_mv, 1, HIGHEST_MEV)
        if not isinstance(self.is_unflattened, bool):
            raise ValueError("is_unflattened must be true or false")
        _require_table("energies_mev", self.energies_mev, LOWEST_MEV, HIGHEST_MEV, self.energy_fluence, 1e30)
        mean_mev = sum(map(operator.mul, self.energies_mev, self.energy_fluence)) / sum(self.energy_fluence)
        require_within("the spectrum's mean energy in MeV", mean_mev, 0.5, HIGHEST_MEV)
        _require_table("radii_mm", self.radii_mm, 0, 1000, self.off_axis_ratios, 2)
        require_within("the first of off_axis_ratios", self.off_axis_ratios[0], 0.9, 1.1)
        require_within("off_axis_softening", self.off_axis_softening, 0, 3)
        if len(self.source_sigma_mm) != 2:
            raise ValueError("source_sigma_mm needs two values, for x and y")
        for sigma_mm in self.source_sigma_mm:
            require_within("source_sigma_mm", sigma_mm, 0, 5)
        for share, sigma_mm in self.head_scatter:
            require_within("a share in head_scatter", share, 0, 0.5)
            require_within("a sigma in head_scatter", sigma_mm, 2, 300)
        require_within("electron_share", self.electron_share, 0, 1.5)
        require_within("electron_range_mm", self.electron_range_mm, 1, 40)
        require_within("jaw_transmission", self.jaw_transmission, 0, 0.05)
        if len({wedge.name for wedge in self.wedges}) < len(self.wedges):
            raise ValueError("two wedges of one beam have the same name")

    @property
    def label(self) -> str:
        return energy_label(self.energy_mv, self.is_unflattened)


@dataclass(frozen=True)
class PhotonMachine:
    name: str
    beams: tuple[BeamModel, ...]
    is_generic: bool = False

    def __post_init__(self) -> None:
        if not self.beams or len({model.label for model in self.beams}) < len(self.beams):
            raise ValueError('"beams" must hold at least one beam, and each energy and filter only once')

    def model_for(self, energy_mv: float, is_unflattened: bool, user: str = "The plan") -> BeamModel:
        label = energy_label(energy_mv, is_unflattened)
        for model in self.beams:
            if model.label == label:
                return model
        machine = "the generic machine" if self.is_generic else f'the machine "{self.name}"'
        raise InputError(
            f"{user} uses {label}, and {machine} has only {', '.join(model.label for model in self.beams)}. "
            "Give a machine file with that energy; fit-machine makes one from measured scans."
        )


def energy_label(energy_mv: float, is_unflattened: bool) -> str:
    return f"{energy_mv:g} MV" + (" FFF" if is_unflattened else "")


def _require_table(
    name: str, places: Sequence[float], lowest: float, highest: float, values: Sequence[float], largest: float
) -> None:
    for place in places:
        require_within(f"a value of {name}", place, lowest, highest)
    for value in values:
        require_within(f"a value that goes with {name}", value, 0, largest)
    if len(places) != len(values) or not any(values) or any(a >= b for a, b in itertools.pairwise(places)):
        raise ValueError(f"{name} must rise, and have one value each, not all of them zero")
