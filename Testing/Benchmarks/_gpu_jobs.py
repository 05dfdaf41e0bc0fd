"""Every calculation that can use a GPU. Each builder makes generated inputs, and returns a function of the device."""

import dataclasses
import functools

import numpy as np
import SimpleITK as sitk
import torch

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.gamma import gamma
from DoseEvaluationLib.metric_settings import GammaSettings
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import plan_and_dose
from DoseEvaluationLib.recalculation import calculate, dose_grid
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.images import image_like, values_of
from DoseReadyLib.phantoms import generate
from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.cycles import Breathing
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.projectors import back_project, project
from ScatterCorrectionLib.reconstruction.rooster import rooster
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scatter.network import outputs_of
from ScatterCorrectionLib.scatter.unet import ScatterNet
from Testing.Benchmarks.photons import GANTRY_DEG, arc_plan
from Testing.Benchmarks.projectors import GEOMETRY, GRID, PHANTOM
from Testing.DoseEvaluation.protons.monte_carlo_cases import spread_peak
from Testing.ScatterCorrection.breathing_phantom import breathing_scan
from Testing.ScatterCorrection.ellipsoids import voxelised


@functools.cache
def _patient(site):
    return generate(site, 7)


def _dose_job(plan, **values):
    ct, settings = _patient("thorax").ct, DoseSettings(**values)
    medium, grid = medium_of(ct, None, settings), dose_grid(ct, settings)
    return lambda device: values_of(calculate(plan, dataclasses.replace(medium, device=device), settings, grid).dose)


def photon_arc():
    return _dose_job(arc_plan(GANTRY_DEG))


def pencil_beam():
    return _dose_job(spread_peak(150, 40, BeamGeometry((0, 0, 0), 300.0), layers=12), proton_engine="pencil-beam")


def monte_carlo():
    return _dose_job(spread_peak(150, 40, BeamGeometry((0, 0, 0), 300.0), layers=12), proton_engine="monte-carlo")


def robust_plan():
    patient = _patient("pelvis")

    def job(device):
        settings = PlanSettings.from_values({"robust": True, "proton_engine": "pencil-beam", "dose_device": device})
        return values_of(plan_and_dose(patient.ct, patient.structures.named("PTV"), settings)[1])

    return job


def gamma_map():
    z, y, x = np.ogrid[-1:1:200j, -1:1:200j, -1:1:200j]
    grid, noise = sitk.Image([200] * 3, sitk.sitkFloat32), np.random.default_rng(1).normal(1, 0.005, (200,) * 3)
    grid.SetSpacing([1.5] * 3)
    reference, evaluated = (
        image_like((scale * np.exp(-(((x - shift) ** 2 + y**2 + z**2) ** 2) * 3)).astype(np.float32), grid)
        for scale, shift in ((60, 0), (61 * noise, 0.01))
    )

    def job(device):
        settings = GammaSettings.from_values({"criteria": "1/1", "gamma_device": device})
        return np.nan_to_num(values_of(gamma(reference, evaluated, settings)[0].map))

    return job


@functools.cache
def _ellipsoids():
    mu = voxelised(PHANTOM, GRID) + np.float32(1e-9)
    return mu, project(mu, GRID, GEOMETRY, "cpu")


def projection():
    return functools.partial(project, _ellipsoids()[0], GRID, GEOMETRY)


def back_projection():
    return functools.partial(back_project, _ellipsoids()[1], GRID, GEOMETRY)


def filtered_back_projection():
    scan = Scan(_ellipsoids()[1], GEOMETRY)
    return lambda device: fdk(scan, GRID, FdkSettings(fdk_device=device))


def four_d_reconstruction():
    case, grid = breathing_scan(660, 192, breaths=30), Grid((165, 115, 140), (2.0,) * 3)
    weights = bin_weights(Breathing(case.depth, case.phase))
    return lambda device: np.array(rooster(case.scan, grid, weights, device=device))


def full_scatternet():
    torch.manual_seed(1)
    network = ScatterNet(1, 1)
    torch.nn.init.normal_(network.last.weight)
    frames = _ellipsoids()[1][:, None] / 2 - 1
    return lambda device: outputs_of(network.placed_on(torch.device(device)), frames)
