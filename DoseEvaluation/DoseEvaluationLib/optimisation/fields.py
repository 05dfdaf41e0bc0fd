"""What the optimiser needs of a beam, whatever its radiation."""

from typing import Protocol

from DoseEvaluationLib.ion_plan import IonBeam
from DoseEvaluationLib.photon_plan import PhotonBeam
from DoseEvaluationLib.scenarios import Scenario
from DoseReadyLib.arrays import FloatArray


class Field(Protocol):
    """A linear map from weights, which are never negative, to dose in Gy at the samples.

    Scenario 0 is the nominal one, at all samples. The others are errors, at the treated samples alone.
    """

    size: int
    scenarios: tuple[Scenario, ...]

    def dose(self, weights: FloatArray, scenario: int) -> FloatArray: ...

    def transposed(self, dose: FloatArray, scenario: int) -> FloatArray: ...

    def roughness(self, weights: FloatArray) -> tuple[float, FloatArray]:
        """A cost for weights that are hard to deliver, and its gradient."""

    def beam(self, weights: FloatArray) -> IonBeam | PhotonBeam:
        """The beam that delivers these weights in one fraction."""
