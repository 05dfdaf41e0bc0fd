"""Photon machines fitted to real scans, and scored on fields or depths that the fit did not see."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.commissioning.beam_fit import fit_beam
from DoseEvaluationLib.commissioning.comparison import by_set_up, compared, line_mm
from DoseEvaluationLib.commissioning.scan_files import read_measurements
from DoseEvaluationLib.commissioning.settings import MachineFitSettings
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.photon.machine import PhotonMachine
from DoseEvaluationLib.engines.photon.machine_file import write_machine
from DoseEvaluationLib.photon_plan import ControlPoints, PhotonBeam, PhotonPlan
from DoseEvaluationLib.recalculation import recalculate
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.images import patient_to_index, transform_points, values_of
from Testing.figures import markdown_table, real_data


def phits_scans(work):
    """Three files have a word among their doses, pasted over a longer scan. They are read as far as that word."""
    for file in (real_data("reference-tables") / "photon-phits-validation").glob("*.csv"):
        heading, *rows = file.read_text(encoding="utf-8-sig").splitlines()
        end = next((index for index, row in enumerate(rows) if "Measured" in row), None)
        (work / file.name).write_text("\n".join([heading, *rows[:end]]), encoding="utf-8")
    # The files state neither. Each field has its nominal width at 100 mm depth.
    return read_measurements([work], MachineFitSettings(energy_mv=6, ssd_mm=900)).scans


def side_mm(scan):
    return scan.set_up.field_mm[0]


def studies(work):
    """The name, the scans, what is held out in words, and whether a scan is held out."""
    tables = real_data("reference-tables")
    elekta = read_measurements([tables / "photon-6mv-elekta-pymedphys"], MachineFitSettings()).scans
    phits = phits_scans(work)
    ten_mv = read_measurements([tables / "photon-10mv-pydosert"], MachineFitSettings(energy_mv=10)).scans
    return [
        ("Elekta 6 MV", elekta, "50 mm field", lambda scan: side_mm(scan) == 50),
        ("Elekta 6 MV", elekta, "profiles at 50 and 200 mm", lambda scan: scan.origin_mm[2] in (50, 200)),
        ("PHITS set, 6 MV", phits, "100 mm field", lambda scan: side_mm(scan) == 100),
        ("PHITS set, 6 MV", phits, "profiles at 100 mm", lambda scan: scan.origin_mm[2] == 100),
        ("10 MV", ten_mv, "50 mm field's depth dose", lambda scan: side_mm(scan) == 50),
    ]


def passing(gamma):
    return f"{100 * np.mean(gamma <= 1):.1f}"


def tank(half_mm):
    """A CT of water whose surface is at y = 0, and its body."""
    across = 2 * int(half_mm / 10 + 6)
    ct = sitk.Image([across, 215, across], sitk.sitkFloat32)
    ct.SetSpacing((10.0, 2.0, 10.0))
    ct.SetOrigin((5.0 - 5 * across, -9.0, 5.0 - 5 * across))
    ct[:, :5, :] = -1000
    return ct, ct > -500


def gammas(scans, machine_file=None):
    """As a patient's dose is calculated: from a plan, a CT and the machine's file."""
    settings = DoseSettings(machine=str(machine_file or ""), dose_to="water")
    found = []
    for set_up, group in by_set_up(scans).items():
        points = ControlPoints.static(BeamGeometry((0.0, 1000 - set_up.ssd_mm, 0.0), 0.0), np.arange(2.0))
        jaws_mm = (np.array([[-side / 2, side / 2]] * 2) for side in set_up.field_mm)
        plan = PhotonPlan((PhotonBeam("Beam 1", set_up.energy_mv, 100.0, points, *jaws_mm),))
        lines_mm = [scan.points_mm(line_mm(scan))[:, [0, 2, 1]] for scan in group]
        ct, body = tank(max(np.abs(np.concatenate(lines_mm)[:, ::2]).max(), max(set_up.field_mm)))
        dose = recalculate(plan, ct, settings, body)
        for scan, places_mm in zip(group, lines_mm, strict=True):
            indices = transform_points(patient_to_index(dose), places_mm)
            found.append(compared(scan, ndimage.map_coordinates(values_of(dose), indices.T[::-1], order=1)))
    depths_mm = np.concatenate([one.scan.points_mm(one.scan.positions_mm)[:, 2] for one in found])
    return np.concatenate([one.gamma for one in found]), depths_mm


def measure(work):
    rows = []
    for name, scans, words, is_held_out in studies(work):
        held_out = [scan for scan in scans if is_held_out(scan)]
        model = fit_beam([scan for scan in scans if not is_held_out(scan)])
        write_machine(PhotonMachine(name, (model,)), work / "machine.json", overwrite=True)
        gamma, depths_mm = gammas(held_out, work / "machine.json")
        largest = (f"{values.max():.2f}" for values in (gamma, gamma[depths_mm >= 4]))
        rows.append([name, words, len(held_out), len(gamma), passing(gamma), *largest, passing(gammas(held_out)[0])])
    header = ["linac", "held out", "scans", "points", "within 2%/2 mm (%)", "largest gamma", "from 4 mm deep"]
    return f"""
Each machine is fitted to the rest of one linac's scans, starting from the generic machine. Those held out are then
calculated as a plan on a CT of water, on the default dose grid. Gamma is along each scan, at every measured point with
no cutoff, and global to the scan's maximum.
Depth doses are normalised at 100 mm and profiles on the axis, so output factors are not tested.

{markdown_table([*header, "generic machine (%)"], rows)}

The Elekta scans (50 and 100 mm fields) are from PyMedPhys and the 10 MV depth doses (50 and 100 mm) from PyDoseRT. The
PHITS set (50, 100 and 300 mm) is validation data for that Monte Carlo code, under the MIT licence.
The generic 6 MV beam's depth doses at 100 and 200 mm were chosen with those of the Elekta 100 mm field in view. No row
holds that curve out, but the generic machine's column is not independent of that linac.
"""
