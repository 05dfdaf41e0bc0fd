from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import Provenance
from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.cycles import Breathing
from ScatterCorrectionLib.breathing.plot import plot_breathing
from ScatterCorrectionLib.breathing.signal import find_breathing
from Testing.ScatterCorrection.breathing_phantom import breathing_scan


@pytest.fixture(scope="module")
def case():
    return breathing_scan(frames=200, pixels=36, breaths=15)


@pytest.fixture(scope="module")
def still():
    return breathing_scan(frames=100, pixels=36, breaths=15, size=0).scan


def phase_error(breathing, true_phase):
    return np.sqrt(np.mean(((breathing.phase - true_phase + 0.5) % 1 - 0.5) ** 2))


def written(folder, lines, ending="\n"):
    path = folder / "signal.txt"
    path.write_bytes(ending.join(lines).encode())
    return path


@pytest.mark.parametrize("has_times", [True, False])
def test_the_projections_give_the_phase_to_a_fifth_of_a_bin(case, has_times):
    breathing = find_breathing(case.scan if has_times else replace(case.scan, times_s=None))
    assert phase_error(breathing, case.phase) < 0.02
    assert np.corrcoef(breathing.depth, case.depth)[0, 1] > 0.97
    assert not breathing.notes


def test_inhalation_is_towards_the_feet_when_they_point_at_the_gantry(case):
    turned = case.scan.line_integrals[:, ::-1, ::-1]
    scan = replace(case.scan, line_integrals=turned, provenance=Provenance(patient_position="FFS"))
    assert phase_error(find_breathing(scan), case.phase) < 0.02


def test_flicker_of_the_tube_and_dropped_frames_are_not_breathing(case):
    flicker = np.random.default_rng(1).normal(0, 0.1, (200, 1, 1)).astype(np.float32)
    kept = np.delete(np.arange(200), [30, 31, 77, 140])
    scan = replace(case.scan, line_integrals=case.scan.line_integrals + flicker).of_frames(kept)
    assert phase_error(find_breathing(scan), case.phase[kept]) < 0.025


@pytest.mark.parametrize("slower", [1, 4])
def test_a_still_chest_is_refused_however_slowly_the_gantry_turns(still, slower):
    with pytest.raises(InputError, match="no breathing"):
        find_breathing(replace(still, times_s=still.times_s * slower))


def test_four_breaths_are_refused_and_nine_are_noted(case):
    with pytest.raises(InputError, match="needs at least 6"):
        find_breathing(case.scan.of_frames(slice(55)))
    assert "only 9 breaths" in find_breathing(case.scan.of_frames(slice(120))).notes[0]


@pytest.mark.parametrize(
    ("header", "row", "ending"),
    [
        ([], lambda i, t, d, p: f"{d:.4f}", "\n"),
        ([], lambda i, t, d, p: f"{p:.4f}", "\n"),
        ([], lambda i, t, d, p: f"{d:.4f}".replace(".", ","), "\r\n"),
        (["Phase (%)"], lambda i, t, d, p: f"{100 * p:.1f}", "\n"),
        (["# from the belt"], lambda i, t, d, p: f"  {t:.3f}   {d:.4e}", "\n"),
        (["\ufeffBelt;;", ";;", "Amplitude;Time (s);"], lambda i, t, d, p: f"{d};{t};".replace(".", ","), "\r\n"),
        (["time,,depth", "s,,cm"], lambda i, t, d, p: f"{t},,{d}", "\n"),
        (['"Frame","Depth","Phase"'], lambda i, t, d, p: f"{i},{d},{p}", "\n"),
    ],
)
def test_a_signal_file_gives_the_same_phases_however_it_is_saved(case, tmp_path, header, row, ending):
    rows = map(row, range(200), case.scan.times_s, case.depth, case.phase)
    breathing = find_breathing(case.scan, written(tmp_path, [*header, *rows], ending))
    assert phase_error(breathing, case.phase) < 0.015
    assert not breathing.notes


def test_a_monitor_s_own_samples_are_read_at_the_frames_times(still, tmp_path):
    times_ms = np.arange(-2000, 63000, 40)
    path = written(tmp_path, ["time (ms)\tcm", *(f"{t}\t{np.cos(2 * np.pi * t / 5000):.4f}" for t in times_ms)])
    without_dark_frames = still.of_frames(slice(2, None))
    breathing = find_breathing(without_dark_frames, path)
    assert phase_error(breathing, without_dark_frames.times_s / 5 % 1) < 0.01
    assert "not checked" in breathing.notes[0]


def test_a_file_that_counts_from_exhalation_is_renumbered(case, tmp_path):
    breathing = find_breathing(case.scan, written(tmp_path, map(str, (case.phase + 0.5) % 1)))
    assert phase_error(breathing, case.phase) < 0.02
    assert "out of step" in breathing.notes[0]


def test_a_file_that_is_upside_down_is_turned_over(case, tmp_path):
    breathing = find_breathing(case.scan, written(tmp_path, map(str, -case.depth)))
    assert phase_error(breathing, case.phase) < 0.015
    assert "upside down" in breathing.notes[0]


def test_the_signal_of_another_scan_is_noted(case, tmp_path):
    path = written(tmp_path, map(str, np.cos(2 * np.pi * case.scan.times_s / 2.9)))
    assert "does not keep time" in find_breathing(case.scan, path).notes[0]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["depth"], "no line of numbers"),
        (["time,depth", "#REF!,1", "1.0,2", "2.0,1"], "line 2"),
        (["1", "2", "3"], "3 values for 200 frames"),
        (["1", "nan", "3"], "line 2"),
        (["1 2 3", "2 3 4"], "which is the signal"),
        (["0 1", "2 0", "1 1"], "do not all rise"),
        ([f"{t / 10} {np.sin(t / 5)}" for t in range(300)], "without a value"),
        ([str(frame // 3 % 5) for frame in range(200)], "numbers of bins"),
        (["1"] * 200, "0 breaths"),
    ],
)
def test_a_file_that_cannot_be_the_signal_is_refused(case, tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        find_breathing(case.scan, written(tmp_path, lines))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 20), st.floats(5, 40), st.sampled_from(["phase", "amplitude"]))
def test_every_frame_is_shared_out_whole_between_neighbouring_bins(count, period, by):
    phase = np.arange(300) / period % 1
    weights = bin_weights(Breathing(np.cos(np.pi * phase) ** 2, phase), count, by)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert np.count_nonzero(weights, axis=1).max() <= 2


def test_a_frame_at_97_percent_lies_between_the_last_bin_and_the_first():
    weights = bin_weights(Breathing(np.zeros(2), np.array([0.97, 0.2])))
    np.testing.assert_allclose(weights[[0, 0, 1], [9, 0, 2]], [0.3, 0.7, 1])


def test_amplitude_bins_are_equally_full_and_more_alike_in_depth_than_phase_bins(case):
    breathing = Breathing(case.depth, case.phase)
    by_phase, by_amplitude = (bin_weights(breathing, 6, by).argmax(axis=1) for by in ("phase", "amplitude"))
    assert np.bincount(by_amplitude).min() > 0.75 * 200 / 6
    assert case.depth[by_amplitude == 0].std() < case.depth[by_phase == 0].std()
    assert case.depth[by_amplitude == 0].min() > case.depth[by_amplitude == 1].max()


def test_the_plot_marks_each_end_of_inhalation(case):
    marks_s = plot_breathing(find_breathing(case.scan)).axes[0].lines[0].get_xdata()
    true_s = case.scan.times_s[np.flatnonzero(np.diff(case.phase) < 0)] + 0.15
    np.testing.assert_allclose(marks_s, true_s, atol=0.3)
