"""A plan as an RT Plan or RT Ion Plan dataset."""

from pydicom import Dataset, uid

from DoseEvaluationLib.beam_items import decimal
from DoseEvaluationLib.ion_beam_writing import beam_item
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.photon_beam_writing import photon_beam_item
from DoseEvaluationLib.photon_plan import PhotonPlan
from DoseReadyLib.dicom.identity import new_dataset
from DoseReadyLib.dicom.items import item

RESEARCH_NOTICE = "A test plan for research, on a generic machine. Not for treatment."


def plan_dataset(plan: IonPlan | PhotonPlan) -> Dataset:
    dataset = _general_plan(plan)
    dataset.PatientSetupSequence = [
        item(PatientSetupNumber=number, PatientPosition=position)
        for number, position in enumerate((beam.geometry.patient_position for beam in plan.beams), 1)
    ]
    if isinstance(plan, IonPlan):
        dataset.IonBeamSequence = [
            beam_item(beam, number, plan.meterset_unit) for number, beam in enumerate(plan.beams, 1)
        ]
        metersets = [beam.FinalCumulativeMetersetWeight for beam in dataset.IonBeamSequence]
    else:
        dataset.BeamSequence = [photon_beam_item(beam, number) for number, beam in enumerate(plan.beams, 1)]
        metersets = [decimal(beam.monitor_units) for beam in plan.beams]
    group = item(
        FractionGroupNumber=1,
        NumberOfFractionsPlanned=plan.fractions,
        NumberOfBeams=len(plan.beams),
        NumberOfBrachyApplicationSetups=0,
        ReferencedBeamSequence=[
            item(ReferencedBeamNumber=number, BeamMeterset=meterset) for number, meterset in enumerate(metersets, 1)
        ],
    )
    dataset.FractionGroupSequence = [group]
    return dataset


def _general_plan(plan: IonPlan | PhotonPlan) -> Dataset:
    sop_class_uid = uid.RTIonPlanStorage if isinstance(plan, IonPlan) else uid.RTPlanStorage
    dataset = new_dataset(sop_class_uid, "RTPLAN", plan.provenance)
    if plan.provenance.plan_uid and not plan.provenance.source:
        # A dose may already refer to a new plan. A copy of a plan that was read is another object.
        dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid.UID(plan.provenance.plan_uid)
    dataset.SeriesDescription = "DoseReady test plan, for research"
    dataset.RTPlanLabel, dataset.RTPlanName = "RESEARCH ONLY", "DoseReady test plan, not for treatment"
    dataset.RTPlanDescription = "\r\n".join([RESEARCH_NOTICE, *plan.provenance.notes])[:1024]
    dataset.RTPlanDate, dataset.RTPlanTime = dataset.SeriesDate, dataset.SeriesTime
    dataset.PlanIntent, dataset.ApprovalStatus = "RESEARCH", "UNAPPROVED"
    # DICOM allows the geometry PATIENT only with a structure set. The isocentre is in patient coordinates either way.
    dataset.RTPlanGeometry = "PATIENT" if plan.structure_set_uid else "TREATMENT_DEVICE"
    if plan.structure_set_uid:
        dataset.ReferencedStructureSetSequence = [
            item(ReferencedSOPClassUID=uid.RTStructureSetStorage, ReferencedSOPInstanceUID=plan.structure_set_uid)
        ]
    if plan.prescription_gy:
        target = item(
            DoseReferenceNumber=1,
            DoseReferenceStructureType="SITE",
            DoseReferenceDescription=plan.target_name.replace("\\", "/")[:64],
            DoseReferenceType="TARGET",
            TargetPrescriptionDose=decimal(plan.prescription_gy),
        )
        dataset.DoseReferenceSequence = [target]
    return dataset
