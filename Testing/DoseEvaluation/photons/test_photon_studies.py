from Testing.Accuracy.photons import STUDIES, agreement


def test_a_real_sliding_window_plan_gives_its_planning_systems_dose(real_data):
    name, *patterns = next(iter(STUDIES.values()))
    factor, passes = agreement(real_data(name), *patterns)
    assert abs(factor - 1) < 0.05
    assert passes[3, 3] >= 95
