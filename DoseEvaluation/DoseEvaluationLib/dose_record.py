"""How a dose was calculated."""

import dataclasses
from dataclasses import dataclass
from typing import Any

ENGINE_WORDS = {
    "collapsed-cone": "collapsed cones",
    "pencil-beam": "a pencil beam",
    "monte-carlo": "Monte Carlo",
}


@dataclass(frozen=True)
class DoseRecord:
    """It holds no path and names no patient."""

    radiation: str
    """photon or proton."""
    engine: str
    """A key of `ENGINE_WORDS`."""
    dose_to: str
    """water or medium."""
    machine: str
    is_generic_machine: bool
    curve: str
    """Where the electron density (photons) or the stopping power (protons) came from."""
    is_generic_curve: bool
    supports_verdict: bool = True
    """False where the body's densities come from contours, so that the dose says nothing about a CT."""
    uncertainty_percent: float | None = None
    """Monte Carlo's mean standard error in the high dose."""
    protons: int | None = None
    """Simulated by Monte Carlo."""

    def summary(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @property
    def statement(self) -> str:
        machine = "a generic machine" if self.is_generic_machine else f'the machine "{self.machine}"'
        quantity = "stopping power" if self.radiation == "proton" else "electron density"
        return (
            f"{self.radiation.capitalize()} dose to {self.dose_to}, by {ENGINE_WORDS[self.engine]} on {machine}, "
            f"with {quantity} from {self.curve}."
        )

    @property
    def notes(self) -> tuple[str, ...]:
        machine = f'the machine "{self.machine}"'
        if self.is_generic_machine:
            machine = f"a generic {self.radiation} machine, not a clinic's own"
        is_proton = self.radiation == "proton"
        notes = (
            f"Dose to {self.dose_to}{' with an RBE of 1.1' * is_proton}, by {ENGINE_WORDS[self.engine]} on {machine}.",
            f"{'Stopping power' if is_proton else 'Electron density'} comes from {self.curve}.",
        )
        if self.uncertainty_percent is None:
            return notes
        return (*notes, f"The statistical uncertainty of the high dose is {self.uncertainty_percent:.2f}% a voxel.")
