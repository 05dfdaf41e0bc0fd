"""Measured figures held against their tolerances. A check on incomplete evidence can fail, but never pass."""

from collections.abc import Iterable
from dataclasses import replace

from DoseEvaluationLib import bone_probe
from DoseEvaluationLib.coverage_text import percent_text
from DoseEvaluationLib.dose_pair import DosePair
from DoseEvaluationLib.dose_results import DoseComparison
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.evaluation_results import Check, InputRecord, Target, Verdict
from DoseEvaluationLib.evaluation_settings import Tolerances
from DoseEvaluationLib.gamma_results import GammaResult
from DoseEvaluationLib.headline_figures import TARGET_CHECKS, TARGET_DOSES
from DoseEvaluationLib.noise_floor import NoiseFloor
from DoseEvaluationLib.range_comparison import JUDGED_PERCENTILE, BeamRange, RangeComparison
from DoseReadyLib.images import values_of
from DoseReadyLib.provenance import provenance_of

WHOLE = 0.999
"""A covered fraction that counts as all: contours and voxels never meet an image's edge exactly."""
LEAST_GAMMA_COVERAGE = 0.99
LEAST_TARGET_DOSE = 0.3
"""A target with a mean dose under this share of the maximum is not what the plan treats."""
MOST_UNSTOPPED_PERCENT = 75.0
"""Rays that leave the body have no R80. Beyond this share, the rest do not stand for the beam."""
MOST_NOISE_IN_CRITERION = 0.55
"""A voxel's noise may be about half of gamma's dose criterion."""
ROUNDING = 1e-4
"""Single precision must not decide a value that lies exactly on its tolerance."""
RANGE_NEEDS_PLAN = "Range needs the plan. Give it instead of the doses, or pass --no-range-required."
SAME_DOSE_TWICE = "The two doses are identical although the CTs differ. Check that one dose was not given twice."


def all_checks(
    pair: DosePair,
    dose: DoseComparison,
    target: Target,
    target_in_cts: float,
    noise: NoiseFloor | None,
    tolerances: Tolerances,
) -> tuple[Check, ...]:
    name, maximum_gy = target.structure.name, float(values_of(pair.reference).max())
    checks = target_checks(dose.reference_dvhs[name], dose.test_dvhs[name], target_in_cts, maximum_gy, tolerances)
    checks.append(gamma_check(dose.gammas[0], tolerances))
    if noise:
        *of_target, of_gamma = checks
        checks = [_beside_noise(check, noise.target_percent) for check in of_target]
        checks.append(_noisy_gamma_check(of_gamma, noise, dose.gammas[0].dose_percent))
    if pair.ranges:
        checks += range_checks(pair.ranges, tolerances)
    elif tolerances.range_required and provenance_of(pair.reference).dose_type == "EFFECTIVE":
        checks.append(unmade_range_check("R80 shift", RANGE_NEEDS_PLAN, tolerances))
    if pair.bone_doubt:
        checks.append(unmade_range_check(f"R80 shift, {bone_probe.NAME}", pair.bone_doubt, tolerances))
    if pair.photon_paths and (percent := pair.photon_paths.whole.cut_percent):
        detail = "Share of the rays to the treated volume that enter where an image ends, and not through the skin."
        checks.append(_filled_check("cut_entry", "Entry through a cut", percent, detail, tolerances))
    return (*checks, *(filled_path_check(*beam, tolerances) for beam in pair.filled_percents))


def target_checks(reference: Dvh, test: Dvh, in_cts: float, maximum_gy: float, tolerances: Tolerances) -> list[Check]:
    """`in_cts` is the share of the target that both CTs cover, and `maximum_gy` the reference dose's maximum."""
    covered = min(in_cts, reference.covered_fraction, test.covered_fraction)
    doubt = f"Only {percent_text(covered)} of the target is covered." if covered < WHOLE else ""
    obstacle = ""
    if reference.mean_gy is None or test.mean_gy is None:
        obstacle = "The target lies outside a dose grid."
    elif abs(reference.covered_fraction - test.covered_fraction) > 1 - WHOLE:
        obstacle = "The two doses cover different parts of the target."
    elif reference.mean_gy < LEAST_TARGET_DOSE * maximum_gy:
        obstacle = f"The plan does not treat this target: it gets {reference.mean_gy:.2f} of {maximum_gy:.2f} Gy."

    checks = []
    limit = tolerances.dose_tolerance_percent
    before, after = reference.summary(), test.summary()
    for figure, key in TARGET_CHECKS.items():
        name, before_gy, after_gy = f"Target {TARGET_DOSES[figure]}", before[figure], after[figure]
        if obstacle or not before_gy or after_gy is None:
            detail = obstacle or "It is zero in the reference dose."
            checks.append(Check(key, name, None, limit, "%", "within", Verdict.INCONCLUSIVE, detail))
            continue
        percent = 100 * (after_gy - before_gy) / before_gy
        detail = f"{before_gy:.2f} Gy on the reference, {after_gy:.2f} Gy on the test CT. {doubt}".strip()
        checks.append(Check(key, name, percent, limit, "%", "within", _outcome(abs(percent) - limit, doubt), detail))
    return checks


def target_reservations(target: Target) -> tuple[str, ...]:
    limit = "That can show that a CT is unfit, but not that it is fit for a treatment."
    if target.instead_of:
        return (
            f'No beam can reach all of "{target.instead_of}": the images do not show the skin in front of it, or it is '
            f"too deep. So DoseReady chose a test target. {limit}",
        )
    return (f"No target was given, so DoseReady chose one. {limit}",) if target.is_ours else ()


def input_reservations(inputs: Iterable[InputRecord]) -> tuple[str, ...]:
    checksums = {record.role: record.sha256 for record in inputs}
    same_dose = "Test dose" in checksums and checksums["Test dose"] == checksums["Reference dose"]
    return (SAME_DOSE_TWICE,) if same_dose and checksums["Test CT"] != checksums["Reference CT"] else ()


def gamma_check(result: GammaResult, tolerances: Tolerances) -> Check:
    limit = tolerances.gamma_pass_percent
    doubt = ""
    if result.covered_fraction < LEAST_GAMMA_COVERAGE:
        doubt = f"The test dose covers only {percent_text(result.covered_fraction)} of the points."
    detail = f"{result.points:,} points in the body; mean gamma {result.mean_gamma:.2f}. {doubt}".strip()
    outcome = _outcome(limit - result.pass_percent, doubt)
    return Check("gamma", f"Gamma {result.criterion}", result.pass_percent, limit, "%", "at least", outcome, detail)


def range_checks(ranges: RangeComparison, tolerances: Tolerances) -> list[Check]:
    unmeasured = [
        unmade_range_check(f"R80 shift, {name}", "The beam does not stop in the body.", tolerances)
        for name in ranges.unmeasured
    ]
    return [_range_check(beam, tolerances) for beam in ranges.beams] + unmeasured


def filled_path_check(beam_name: str, percent: float, tolerances: Tolerances) -> Check:
    detail = "Share of the path in the body that lies in tissue taken from the reference CT, or overridden."
    return _filled_check("filled_path", f"Filled path, {beam_name}", percent, detail, tolerances)


def replaced_target_checks(matched_percent: float, overridden_percent: float, tolerances: Tolerances) -> list[Check]:
    matched = "was taken from the reference CT to match the outline or gas"
    return [
        _filled_check(key, name, percent, f"Share of the target that {how}.", tolerances)
        for key, name, percent, how in [
            ("matched_target", "Matched target", matched_percent, matched),
            ("overridden_target", "Overridden target", overridden_percent, "takes its density from a structure"),
        ]
        if percent
    ]


def _filled_check(key: str, name: str, percent: float, detail: str, tolerances: Tolerances) -> Check:
    """Filled tissue is no fault of the test CT, but no evidence for it either, so this never fails."""
    limit = tolerances.filled_path_percent
    outcome = Verdict.PASS if percent <= limit + ROUNDING else Verdict.INCONCLUSIVE
    return Check(key, name, percent, limit, "%", "at most", outcome, detail)


def unmade_range_check(name: str, cause: str, tolerances: Tolerances) -> Check:
    return Check("range", name, None, tolerances.range_tolerance_mm, "mm", "at most", Verdict.INCONCLUSIVE, cause)


def _range_check(beam: BeamRange, tolerances: Tolerances) -> Check:
    limit = beam.tolerance_mm(tolerances.range_tolerance_mm, tolerances.range_tolerance_percent)
    doubt = ""
    if beam.unstopped_percent > MOST_UNSTOPPED_PERCENT:
        doubt = f"{beam.unstopped_percent:.0f}% of the rays do not stop in the body."
    is_behind_bone = beam.deviation_mm == beam.bone_deviation_mm
    which = "Median behind bone" if is_behind_bone else f"{JUDGED_PERCENTILE}th percentile of all rays"
    detail = f"{which}, at a range of {beam.range_mm:.0f} mm. {doubt}".strip()
    outcome = _outcome(beam.deviation_mm - limit, doubt)
    return Check("range", f"R80 shift, {beam.name}", beam.deviation_mm, limit, "mm", "at most", outcome, detail)


def _beside_noise(check: Check, floor: float) -> Check:
    """Noise neither passes a check nor fails it."""
    if check.value is None:
        return check
    difference, allowed = (abs(x) if check.rule == "within" else 100 - x for x in (check.value, check.limit))
    check = replace(check, noise_floor=floor, is_below_noise=difference < floor)
    if abs(difference - allowed) < floor:
        return _too_noisy(check, f"It lies within the noise floor, {floor:.2f}%, of the tolerance.")
    return (
        replace(check, detail=f"{check.detail} Below the noise floor of {floor:.2f}%.") if difference < floor else check
    )


def _noisy_gamma_check(check: Check, noise: NoiseFloor, criterion_percent: float) -> Check:
    """The search finds a match among noisy neighbours, even where both doses share their noise."""
    check = _beside_noise(check, noise.gamma_percent)
    if check.outcome is Verdict.PASS and noise.uncertainty_percent > MOST_NOISE_IN_CRITERION * criterion_percent:
        return _too_noisy(check, f"Noise of {noise.uncertainty_percent:.1f}% a voxel flatters gamma.")
    return check


def _too_noisy(check: Check, cause: str) -> Check:
    return replace(check, outcome=Verdict.INCONCLUSIVE, detail=f"{check.detail} {cause} Lower --uncertainty.")


def _outcome(excess: float, doubt: str) -> Verdict:
    if excess > ROUNDING:
        return Verdict.FAIL
    return Verdict.PASS if excess <= ROUNDING and not doubt else Verdict.INCONCLUSIVE
