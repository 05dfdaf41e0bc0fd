"""The beams of a plan: those given, checked, or the best that are open."""

from collections.abc import Sequence

import numpy as np

from DoseEvaluationLib.beam_angles import CANDIDATE_ANGLES_DEG, CLEARANCES_MM, Approach, Survey, best_approaches
from DoseEvaluationLib.engines.traced_beam import MOST_CUT_PERCENT
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.spot_placement import Reach
from DoseEvaluationLib.treated_volume import TreatedVolume
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS, BeamGeometry
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import provenance_of

SOME_BONE_PERCENT = 5.0
LEAST_PHOTON_SEPARATION_DEG = 20.0
OPPOSED_CROWDING = 0.3
"""Against beams from the same side: how much an opposed one, which crosses the same tissue, is avoided."""
SPREADING_PASSES = 8


class UnreachableTargetError(InputError):
    """No gantry angle is open to the whole target. A smaller target, such as a test target, may still be reached."""


def choose_beams(
    volume: TreatedVolume, settings: PlanSettings, reach: Reach | None
) -> tuple[list[BeamGeometry], list[str]]:
    """The beams and notes on them. Photons have no `reach`."""
    survey = Survey(volume.medium, reach, settings.errors.setup_error_mm * settings.robust)
    geometries = beam_geometries(volume.centre_mm, provenance_of(volume.medium.grid).patient_position, settings)
    approaches = [survey.approach(geometry, volume.points_mm) for geometry in geometries]
    if not settings.gantry_angles_deg:
        approaches = _chosen(approaches, volume, settings)
    elif cut := [f"{a.geometry.gantry_deg:g}°" for a in approaches if a.cut_percent > 2 * MOST_CUT_PERCENT]:
        raise InputError(
            f"The edge of the {volume.medium.name} cuts the body where a beam from gantry {' or '.join(cut)} would "
            "enter, so the tissue in front of it is unknown. Choose other angles, or leave them to be chosen."
        )
    return [approach.geometry for approach in approaches], _notes_on(approaches, settings)


def beam_geometries(isocentre_mm: tuple[float, ...], position: str, settings: PlanSettings) -> list[BeamGeometry]:
    """Those that the settings give, or all to choose from."""
    position = position if position in PATIENT_POSITIONS else "HFS"
    angles_deg = np.broadcast_arrays(settings.gantry_angles_deg or CANDIDATE_ANGLES_DEG, settings.couch_angles_deg or 0)
    pairs_deg = np.mod(angles_deg, 360.0).T.tolist()
    return [BeamGeometry(isocentre_mm, gantry_deg, couch_deg, position) for gantry_deg, couch_deg in pairs_deg]


def best_beams(approaches: Sequence[Approach], settings: PlanSettings) -> list[Approach]:
    """As many as the settings ask for, or fewer."""
    return (best_approaches if settings.modality == "proton" else _spread)(approaches, settings.beam_count)


def _spread(approaches: Sequence[Approach], count: int) -> list[Approach]:
    """The one of most merit, and others as evenly round the target as the open angles allow."""
    usable = sorted((a for a in approaches if a.is_usable), key=lambda a: a.merit, reverse=True)
    roomy = [a for a in usable if a.clearance_mm >= CLEARANCES_MM[1]]
    chosen = _spread_among(roomy, count)
    return chosen if len(chosen) == count else max(chosen, _spread_among(usable, count), key=len)


def _spread_among(approaches: list[Approach], count: int) -> list[Approach]:
    if not approaches:
        return []
    angles_deg = np.array([approach.geometry.gantry_deg for approach in approaches])
    apart_deg = np.abs((angles_deg[:, None] - angles_deg + 180) % 360 - 180)
    crowding = 1 / (apart_deg + 10) + OPPOSED_CROWDING / (190 - apart_deg)
    crowding[apart_deg < LEAST_PHOTON_SEPARATION_DEG] = np.inf
    chosen = [0]
    for _ in range(SPREADING_PASSES):
        for place in range(1, count):
            others = chosen[:place] + chosen[place + 1 :]
            if np.isfinite((sums := crowding[others].sum(axis=0)).min()):
                chosen[place : place + 1] = [int(sums.argmin())]
    return [approaches[index] for index in sorted(chosen, key=lambda index: angles_deg[index])]


def _chosen(approaches: list[Approach], volume: TreatedVolume, settings: PlanSettings) -> list[Approach]:
    chosen, name = best_beams(approaches, settings), volume.target.name
    cause = f"the edge of the {volume.medium.name} cuts the body on the way in"
    cause += ", or the target is too deep or too shallow for the machine" * (settings.modality == "proton")
    if not chosen:
        raise UnreachableTargetError(
            f'No beam can reach all of target "{name}": from every gantry angle, {cause}. Use an image that shows '
            "more of the skin, or leave out the structures to have a test target chosen."
        )
    if len(chosen) < (settings.beams or 1):
        raise InputError(
            f'Target "{name}" is open to {len(chosen)} of the {settings.beams} beams asked for: from other angles, '
            f"{cause}. Ask for fewer beams."
        )
    return chosen


def _notes_on(chosen: list[Approach], settings: PlanSettings) -> list[str]:
    notes = []
    if close := [f"{a.geometry.gantry_deg:g}°" for a in chosen if a.clearance_mm < CLEARANCES_MM[1]]:
        notes.append(
            f"The skin is close to the image's edge where the beam from gantry {' or '.join(close)} enters, so a CT "
            "with a larger outline may be refused."
        )
    if len(chosen) < settings.beam_count:
        notes.append(f"The image's edge leaves room for only {len(chosen)} of the usual {settings.beam_count} beams.")
    if all(approach.bone_percent < SOME_BONE_PERCENT for approach in chosen):
        notes.append("No beam crosses much bone on its way to the target, so the plan says little about a CT's bone.")
    return notes
