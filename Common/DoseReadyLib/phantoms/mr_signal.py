"""The steady-state signal of a tissue's water and fat in each echo, at 3 T."""

import math
from dataclasses import dataclass

from DoseReadyLib import contrasts
from DoseReadyLib.phantoms.tissues import FAT, Relaxation, Tissue

FAT_OFFSET_HZ = 434.0
"""3.4 ppm."""


@dataclass(frozen=True)
class Echo:
    repetition_ms: float
    echo_ms: float
    flip_degrees: float | None = None
    """Of a spoiled gradient echo. Without one it is a spin echo."""
    bandwidth_hz_per_mm: float = math.inf
    """Along x. A radial readout has no one direction in which to displace fat."""

    def signal(self, relaxation: Relaxation) -> float:
        remaining = math.exp(-self.repetition_ms / relaxation.t1_ms)
        if self.flip_degrees is None:
            return (1 - remaining) * math.exp(-self.echo_ms / relaxation.t2_ms)
        flip = math.radians(self.flip_degrees)
        steady_state = math.sin(flip) * (1 - remaining) / (1 - math.cos(flip) * remaining)
        return steady_state * math.exp(-self.echo_ms / relaxation.t2_star_ms)

    def water_and_fat(self, tissue: Tissue) -> tuple[float, float]:
        density = tissue.proton_density * (1 - tissue.washout if self.flip_degrees is None else 1)
        fat_density = density * tissue.fat_fraction
        return (density - fat_density) * self.signal(tissue.water), fat_density * self.signal(tissue.fat)

    @property
    def fat_phase(self) -> float:
        return 0.0 if self.flip_degrees is None else 2 * math.pi * FAT_OFFSET_HZ * self.echo_ms / 1000

    @property
    def fat_shift_mm(self) -> float:
        return FAT_OFFSET_HZ / self.bandwidth_hz_per_mm


ECHOES = {
    contrasts.T1: Echo(600, 10, bandwidth_hz_per_mm=440),
    contrasts.T2: Echo(4000, 90, bandwidth_hz_per_mm=360),
    contrasts.IN_PHASE: Echo(6, 2.304, 9, 1000),
    contrasts.OPPOSED_PHASE: Echo(6, 1.152, 9, 1000),
    contrasts.UTE1: Echo(6, 0.07, 6),
    contrasts.UTE2: Echo(6, 2.304, 6),
}


def echoes_for(wanted: tuple[str, ...]) -> list[str]:
    """Every echo of the acquisitions that the contrasts come from."""
    needed = [name for group in contrasts.ACQUISITIONS if set(group) & set(wanted) for name in group]
    return [name for name in ECHOES if name in needed]


def signals(tissue: Tissue, echo: str) -> list[tuple[float, float]]:
    """(Signal, texture) of the water and of the fat. Adipose tissue is 1 in the first contrast of each acquisition."""
    if echo == contrasts.T1 and tissue.fixed_t1:
        return [tissue.fixed_t1, (0.0, 0.0)]
    first = next(group[0] for group in contrasts.ACQUISITIONS if echo in group)
    unit = sum(ECHOES[first].water_and_fat(FAT))
    return [(part / unit, part / unit * tissue.texture_share) for part in ECHOES[echo].water_and_fat(tissue)]
