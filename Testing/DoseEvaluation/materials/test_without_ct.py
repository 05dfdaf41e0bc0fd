import numpy as np
import pydicom
import pytest

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.contour_medium import medium_from_structures
from DoseEvaluationLib.engines.contour_tissues import tissue_of
from DoseEvaluationLib.photon_plan import PhotonPlan
from DoseEvaluationLib.plans import write_plan
from DoseReadyLib import files
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import values_of
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import Structure, StructureSet
from Testing.DoseEvaluation.materials.cases import slab, square_beam
from Testing.DoseEvaluation.protons.phantoms import axes_mm, fall_off_mm, field

THORAX = StructureSet(
    (slab("Body", (0.4, 140), kind="EXTERNAL"), slab("Lung_L", (20, 60), 50), slab("GTV", (30, 40), 40, kind="GTV"))
)


def sphere(name, radius_mm, kind=""):
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(60)])
    heights_mm = [z for z in range(-99, 100, 2) if abs(z) < radius_mm]
    return Structure(name, tuple(circle * np.sqrt(radius_mm**2 - z**2) + (0, 0, z) for z in heights_mm), 2.0, kind=kind)


@pytest.mark.parametrize(
    ("names", "density"),
    [
        ("Lung_L|Lt Lung|LungRt|Lungs-GTV|LUNGS-ITV's|Lunge re|Total lung|RLung|Lungs minus PTV|Poumon D", 0.26),
        ("Femur_Head_L|Femoral Head Lt|FemHeadR|Bones|Bone_Pelvic|Humerus_R", 1.33),
        ("Bone_Mandible", 1.68),
        ("Trachea|Bowel gas|Air|Sinus_Maxillary", 0.0012),
        ("BRAIN - PTV|Brain|Whole brain", 1.04),
        (
            "PTV_lung|Lung PRV|Lung+5mm|Body - lungs|BODY-Lung|opt_lung|BoneMarrow|SpinalCord|Oral cavity|Brainstem",
            None,
        ),
        ("Femoral artery|A_Pulmonary|Hair|Sagittal sinus|Chest wall|BRAIN STEM|zPTVlung|A_Femoral_L", None),
    ],
)
def test_the_names_that_clinics_use_tell_the_tissue(names, density):
    tissues = {name: tissue_of(Structure(name)) for name in names.split("|")}
    found = {name: tissue and tissue.density_g_cm3 for name, tissue in tissues.items()}
    assert found == dict.fromkeys(found, density)


def test_a_brain_lies_in_a_skull_and_the_top_of_the_head_in_air():
    medium = medium_from_structures(StructureSet((sphere("Body", 50), sphere("Brain", 36))), DoseSettings())
    density = values_of(medium.continued_mass_density)
    x, y, z = (np.abs(axis).argmin() for axis in axes_mm(medium.continued_mass_density))
    expected_mm = 100 + 72 * 0.04 + 2 * 6.5 * 0.61
    assert (density[z, y].sum() * 1.5, density[:, y, x].sum() * 2) == pytest.approx((expected_mm,) * 2, abs=1.5)


@pytest.mark.parametrize(
    ("structures", "settings", "cause"),
    [
        (THORAX.structures[1:], {}, "has no body outline"),
        ((*THORAX.structures, slab("Couch", (150, 160), kind="SUPPORT")), {}, '"Couch" states no density'),
        (THORAX.structures, {"calibration": "table.csv"}, "no CT numbers to calibrate"),
    ],
)
def test_what_contours_cannot_tell_is_refused(structures, settings, cause):
    with pytest.raises(InputError, match=cause):
        medium_from_structures(StructureSet(structures), DoseSettings(**settings))


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files.write_structures(THORAX, "rs.dcm")
    write_plan(field(100, 8), "protons.dcm")
    write_plan(PhotonPlan((square_beam(),)), "photons.dcm")


@pytest.mark.parametrize("suffix", [".dcm", ".mha", ".nrrd", ".nii.gz"])
def test_lung_from_contours_lengthens_the_range_and_the_dose_stays_marked(doseready, study, suffix):
    words = f"recalculate protons.dcm --structures rs.dcm --proton-engine pencil-beam --json --out dose{suffix}"
    made = doseready(*words.split()).json
    assert (made["densities"]["Lung_L"]["mass_density"], made["supports_verdict"]) == (0.26, False)
    dose = files.read_dose(f"dose{suffix}")
    found_mm = fall_off_mm(axes_mm(dose)[1].ravel(), values_of(dose).sum(axis=(0, 2)))
    assert found_mm == pytest.approx(0.4 + 77.18 + 30 * (1 - 0.258), abs=0.6)  # NIST PSTAR, ICRU 46
    assert provenance_of(dose).has_assumed_densities


def test_a_photon_dose_prints_its_densities_and_refers_to_an_rt_plan(doseready, study):
    words = "recalculate photons.dcm --structures rs.dcm --override Lung_L=0.3 --dose-to medium --out dose.dcm"
    printed = doseready(*words.split()).out
    assert '"Lung_L" has mass density 0.300' in printed
    assert (printed.count("Dose to medium"), "RBE" in printed) == (1, False)
    dose, plan = pydicom.dcmread("dose.dcm"), pydicom.dcmread("photons.dcm")
    (reference,) = dose.ReferencedRTPlanSequence
    assert (reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID) == (
        plan.SOPClassUID,
        plan.SOPInstanceUID,
    )
    assert dose.DoseType == "PHYSICAL"


def test_a_plan_alone_is_refused(doseready, study):
    assert "needs a CT, or its structures" in doseready("recalculate", "photons.dcm", "--out", "dose.mha").refusal
