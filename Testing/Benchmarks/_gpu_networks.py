"""A synthesis network, trained and used on the CPU and on a GPU."""

import functools
import importlib
from unittest import mock

import numpy as np

from DoseReadyLib.images import hu_of
from DoseReadyLib.networks.runtime import torch_device
from DoseReadyLib.phantoms import generate
from SyntheticCTLib.methods import TRAINED_METHODS
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import PreparationSettings, TrainingSettings
from Testing.Benchmarks._peers import timed

STEPS = 100


@functools.cache
def _pair(seed):
    patient = generate("pelvis", seed)
    mr = prepare([patient.mr], PreparationSettings(correct_bias=False))
    return TrainingPair(mr, hu_of(patient.ct), mr.body)


def network_figures(name):
    """Seconds to train, error, and seconds to predict, each as [CPU, GPU]; and how far the same weights disagree."""
    method, taught, new = importlib.import_module(TRAINED_METHODS[name]), [_pair(1), _pair(2)], _pair(3)

    def fit(device, steps):
        values = {"method": name, "steps": steps, "network_device": device}
        return method.fit(taught, TrainingSettings.from_values(values))

    def predict(device, fitted):
        with mock.patch.object(method, "torch_device", lambda: torch_device(device)):
            return method.predict(new.mr, fitted).hu[new.mr.body]

    training_s, errors_hu, predicting_s = [], [], []
    for device in ("cpu", "cuda"):
        fit(device, 4)
        fitted, training = timed(functools.partial(fit, device, STEPS), 1)
        hu, predicting = timed(functools.partial(predict, device, fitted), 2)
        training_s.append(training.wall_s)
        errors_hu.append(float(np.abs(hu - new.hu[new.mr.body]).mean()))
        predicting_s.append(predicting.wall_s)
    return training_s, errors_hu, predicting_s, float(np.abs(hu - predict("cpu", fitted)).mean())
