"""The panel's jobs round a patient without a CT."""

from DoseEvaluationLib.scene import form_parts as parts
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.panel.fields import Field, NodeField, PathField
from DoseReadyLib.scene.panel.form import Arguments, Form
from DoseReadyLib.scene.panel.mask_fields import mask_fields, with_mask
from SyntheticCTLib.mr_only import settings


def mr_only_forms() -> list[Form]:
    return [_drrs(), _attenuation_map(), _undistort(), _distortion_dose(), _cone_beam_check()]


def _drrs() -> Form:
    inputs = [
        NodeField("ct", "CT", "A synthetic or real CT.", required=True),
        *parts.plan_fields("Optional: for its beams, isocentre and patient position."),
        NodeField("isocentre_mm_node", "Isocentre point", "One point.", ["vtkMRMLMarkupsFiducialNode"], folded=True),
        NodeField("reference", "Real CT", "Optional: a CT aligned to the MR, for bone Dice and set-up error."),
        PathField("out", "Also write to", "A new or empty folder for DICOM RT Images and pictures.", "folder"),
    ]
    purpose = "Makes the X-ray images that a patient is set up by, as slices through the isocentre."
    return Form("makeDrrs", "Make set-up DRRs", purpose, inputs, [settings.DrrSettings], _drr_arguments)


def _drr_arguments(values: Arguments) -> Arguments:
    return parts.with_points(parts.with_plan(values))


def _attenuation_map() -> Form:
    inputs = [
        NodeField("ct", "CT", "A synthetic or real CT.", required=True),
        NodeField("pet", "PET", "Optional: the volume whose grid the map gets."),
    ]
    purpose = "Scales a CT to attenuation at 511 keV, in 1/cm."
    return Form("attenuationMap", "Make a PET attenuation map", purpose, inputs, [settings.AttenuationSettings])


def _measurement_fields() -> list[Field]:
    return [
        PathField("field", "Field", "A table of markers' true and measured positions, or an image of vectors in mm."),
        NodeField("b0", "B0 map", "This patient's B0 map, unwrapped and in Hz.", folded=True),
    ]


def _with_measurement(values: Arguments) -> Arguments:
    if "field" not in values and "b0" not in values:
        raise InputError("Choose a field or, under Advanced, a B0 map.")
    if "field" in values and (values["field_frame"] == settings.UNSTATED or not values.get("field_axes")):
        raise InputError("Under Settings, state the field's frame and axes.")
    return values


def _undistort() -> Form:
    mr = NodeField("mr", "MR", "The distorted MR, or a synthetic CT made from it.", required=True)
    purpose = "Puts an MR back into its true geometry. Do this before anything is drawn on it."
    kinds = [settings.UndistortionSettings]
    return Form("undistort", "Correct MR distortion", purpose, [mr, *_measurement_fields()], kinds, _with_measurement)


def _treatment_fields() -> list[Field]:
    return [
        *parts.structure_fields("Targets and organs on that CT. Without a target, the verdict cannot be a pass."),
        *parts.plan_fields("Photons or protons. Without a plan, a test plan is made."),
        *parts.evaluation_fields(),
        parts.further_output_field(),
    ]


def _with_treatment(values: Arguments) -> Arguments:
    return parts.with_plan(parts.with_target(values))


def _distortion_dose() -> Form:
    ct = NodeField("ct", "CT", "A CT in the true geometry, placed as it lay in the MR.", required=True)
    return Form(
        "distortionDose",
        "Show what distortion does to dose",
        "Warps a CT as the measured distortion would warp its MR, and calculates one plan on both.",
        [ct, *_measurement_fields(), *_treatment_fields()],
        [settings.DistortionDoseSettings],
        lambda values: _with_treatment(_with_measurement(values)),
        parts.changed_for_evaluation(),
    )


def _cone_beam_check() -> Form:
    inputs = [
        NodeField("ct", "Synthetic CT", "The CT that was planned on.", required=True),
        NodeField("cone_beam", "Cone-beam CT", "The first day's scan.", required=True),
        PathField("cone_beam_curve", "Its curve", "That scanner's own table from HU to density.", folded=True),
        *mask_fields("field_of_view", "Field of view", "Where the scan has data. By default that is found in it."),
        *_treatment_fields(),
    ]
    return Form(
        "checkAgainstConeBeam",
        "Check against the first cone-beam CT",
        "For a patient without a CT: compares outline, depth and dose with the first day's cone-beam CT.",
        inputs,
        [settings.ConeBeamSettings],
        lambda values: _with_treatment(with_mask(values, "field_of_view")),
        parts.changed_for_evaluation(),
    )
