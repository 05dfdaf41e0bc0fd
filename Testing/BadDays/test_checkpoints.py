"""A network's checkpoint on a full disk, and where an open file cannot be replaced."""

import sys

import psutil
import pytest
import torch

from DoseReadyLib.errors import InputError
from DoseReadyLib.networks.settings import BudgetSettings
from DoseReadyLib.networks.training import Lesson, descend, train_network

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it limits files and lists mappings as Linux does")


def trained(folder):
    network = torch.nn.Linear(64, 64)
    optimiser = torch.optim.Adam(network.parameters())
    lesson = Lesson(network, [optimiser], lambda random: descend(network(torch.ones(64)).sum(), optimiser))
    train_network(lesson, "job", BudgetSettings(steps=2, checkpoints=str(folder)), seed=1)
    return lesson


def test_a_checkpoint_that_does_not_fit_is_refused_as_an_output_and_leaves_nothing(tmp_path):
    process = psutil.Process()
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    with pytest.raises(InputError, match="cannot be written"):
        process.rlimit(psutil.RLIMIT_FSIZE, (40_000, limits[1]))
        try:
            trained(tmp_path)
        finally:
            process.rlimit(psutil.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_resumed_training_has_its_weights_and_no_hold_on_the_file(tmp_path):
    first, resumed = trained(tmp_path), trained(tmp_path)
    assert torch.equal(first.networks.weight, resumed.networks.weight)
    assert not [mapped for mapped in psutil.Process().memory_maps() if str(tmp_path) in mapped.path]
