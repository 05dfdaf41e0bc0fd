"""A raw cone-beam scan of a CT or 4D CT."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import SIMULATED, named, provenance_of
from DoseReadyLib.threads import in_threads, one_blas_thread
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.simulation.beam import Beam
from ScatterCorrectionLib.simulation.breaths import TrueBreathing, depths_of, draw_breathing
from ScatterCorrectionLib.simulation.couch import on_treatment_couch
from ScatterCorrectionLib.simulation.machines import geometry_of
from ScatterCorrectionLib.simulation.patient import Patient, centre_of_mass_mm, place
from ScatterCorrectionLib.simulation.primary import PrimaryTracer
from ScatterCorrectionLib.simulation.scattered import on_pixels, scatter_series
from ScatterCorrectionLib.simulation.settings import SimulationSettings

SIMULATED_SCAN = "This scan is simulated from a CT."
FAINTEST_SIGNAL = 1e-30
DEFAULTS = SimulationSettings()


@dataclass(frozen=True, eq=False)
class SimulatedScan:
    scan: Scan
    breathing: TrueBreathing | None
    """None for a 3D CT."""
    primary: FloatArray | None
    """If asked for: the line integrals without scatter and noise, but with the beam's hardening."""


def simulate(
    phases: Sequence[sitk.Image], settings: SimulationSettings = DEFAULTS, keep_primary: bool = False
) -> SimulatedScan:
    """`phases` is one CT, or the phases of one breath in order of time; the first may be any of them."""
    _check(phases)
    source = provenance_of(phases[0])
    with progress.stage("Placing the patient", 0.0, 0.15):
        lying = on_treatment_couch(phases) if settings.treatment_couch else phases
        placement = Placement(settings.isocentre_mm or centre_of_mass_mm(lying[0]), source.patient_position or "HFS")
        patient = place(lying, placement, settings.voxel_mm)
    beam, geometry = Beam(settings), geometry_of(settings)
    _check_clearance(patient, float(geometry.source_detector_mm[0] - geometry.source_axis_mm[0]))
    times_s = np.arange(settings.frames) * settings.duration_s / settings.frames
    breathing_seed, *frame_seeds = np.random.SeedSequence(settings.seed).spawn(1 + settings.frames)
    depths: FloatArray = np.zeros(1)
    breathing = None
    if len(phases) > 1:
        depths, random = depths_of(patient.levels), np.random.default_rng(breathing_seed)
        breathing = draw_breathing(depths, times_s, settings.period_s, settings.irregularity, random)
    shares = breathing.shares if breathing else np.ones((settings.frames, 1))

    with progress.stage("Following scattered photons", 0.15, 0.6), one_blas_thread():
        scatter = _scatter(patient, beam, geometry.angles_rad, depths, shares, settings) if settings.scatter else None

    air, tracer = beam.air(), PrimaryTracer(patient, beam)
    line_integrals = np.empty((settings.frames, *geometry.shape), np.float32)
    primary = np.empty_like(line_integrals) if keep_primary else None

    def expose(frame: int) -> None:
        passed = np.maximum(tracer.transmission(geometry.of_frames(np.array([frame])), shares[frame]), FAINTEST_SIGNAL)
        if primary is not None:
            primary[frame] = -np.log(passed)
        signal = air * passed
        if scatter is not None:
            signal += on_pixels(scatter[frame], geometry.shape)
        if settings.noise:
            signal = beam.with_noise(signal, np.random.default_rng(frame_seeds[frame]))
        line_integrals[frame] = -np.log(signal / air)

    with progress.stage("Exposing the frames", 0.6, 1.0), one_blas_thread():
        for done, _ in enumerate(in_threads(expose, range(settings.frames)), start=1):
            progress.report(done / settings.frames)

    notes = (*(note for note in source.notes if note == SIMULATED), SIMULATED_SCAN)
    scan = Scan(
        line_integrals,
        geometry,
        "raw",
        air,
        kvp=beam.kvp,
        times_s=times_s,
        scanner=settings.scanner,
        isocentre_mm=placement.isocentre_mm,
        provenance=source.derived(patient_position=placement.patient_position, notes=notes),
    )
    return SimulatedScan(scan, breathing, primary)


def _check(phases: Sequence[sitk.Image]) -> None:
    if not phases:
        raise InputError("There is no CT to scan. Give a CT, or the phases of a 4D CT.")
    for phase in phases:
        if provenance_of(phase).is_stopping_power:
            raise InputError(
                f"The {named(phase, 'CT')} holds proton stopping powers, not attenuation. Give a CT in HU."
            )
        if not images.same_grid(phase, phases[0]):
            raise InputError(f"The {named(phase, 'phase')} is not on the first phase's grid. Give phases of one 4D CT.")


def _check_clearance(patient: Patient, clearance_mm: float) -> None:
    if (reach_mm := patient.reach_mm()) > clearance_mm:
        raise InputError(
            f"The patient or couch reaches {reach_mm:.0f} mm from the axis, and the detector passes at "
            f"{clearance_mm:.0f} mm. Give an isocentre nearer to the middle of the patient."
        )


def _scatter(
    patient: Patient,
    beam: Beam,
    angles_rad: FloatArray,
    depths: FloatArray,
    shares: FloatArray,
    settings: SimulationSettings,
) -> FloatArray:
    """Between that of the two ends of the breath, by each frame's depth."""
    ends = list(dict.fromkeys([int(depths.argmin()), int(depths.argmax())]))
    series = [scatter_series(patient, phase, beam, angles_rad, settings) for phase in progress.each(ends)]
    return series[0] + (shares @ depths)[:, None, None] * (series[-1] - series[0])
