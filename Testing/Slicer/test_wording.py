"""Messages in Slicer name settings, not the command line's options."""

import pytest
import SimpleITK as sitk

from DoseEvaluationLib.scene.logic import DoseEvaluationLogic
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.results import Outputs, description_of
from DoseReadyLib.scene.wording import in_slicers_terms
from SyntheticCTLib.scene.logic import SyntheticCTLogic
from Testing.Slicer.scenes import add_node


@pytest.mark.parametrize(
    ("message", "in_slicer"),
    [
        ("Check them, or try --start centres.", 'Check them, or set "start" to centres.'),
        ("Give it, or pass --no-range-required.", 'Give it, or set "range_required" to off.'),
        ("Name one with --target.", 'Name one with the setting "target".'),
        ("Give them with --structures and retry.", 'Give them with the input "structures" and retry.'),
        ("It passes with --dose-tolerance 2.5.", 'It passes with "dose_tolerance_percent" set to 2.5.'),
        ("Give it (--protons-per-mu).", 'Give it (the setting "protons_per_mu").'),
        ("`doseready align MR CT --out aligned` does.", 'the job "Align a CT to its MR" does.'),
        ("Use convert with --patient-from.", "Use the command line's convert with --patient-from."),
        ('CT "scan --start" in /a--b is empty.', 'CT "scan --start" in /a--b is empty.'),
    ],
)
def test_an_option_becomes_its_setting_and_a_users_own_text_stays(message, in_slicer):
    assert in_slicers_terms(message) == in_slicers_terms(in_slicer) == in_slicer


def test_refusals_and_notes_are_reworded(tmp_path):
    ct = sitk.ConstantPad(sitk.Image(8, 8, 8, sitk.sitkInt16), [4] * 3, [4] * 3, -1000)
    with pytest.raises(InputError, match='with the input "structures"'):
        DoseEvaluationLogic().plan(add_node(ct, "CT"), target="PTV")
    (tmp_path / "model").write_text("taken")
    with pytest.raises(InputError, match="pass overwrite=True"):
        SyntheticCTLogic().train(tmp_path, tmp_path / "model")
    node = Outputs("Module", None, "Pass --no-range-required.", ["Try --start centres."]).table("table", "Table", {})
    assert description_of(node) == ('Set "range_required" to off.', ['Set "start" to centres.'])
