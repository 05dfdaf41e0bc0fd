"""Plans of either radiation, and their DICOM files."""

from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.ion_plan_dicom import plan_file, read_plan, write_plan
from DoseEvaluationLib.photon_plan import PhotonPlan

__all__ = ["Plan", "plan_file", "read_plan", "write_plan"]

Plan = IonPlan | PhotonPlan
