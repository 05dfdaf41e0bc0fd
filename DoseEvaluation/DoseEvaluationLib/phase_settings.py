"""Settings of a 4D evaluation."""

from dataclasses import dataclass, field

from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseReadyLib.settings import Settings, setting


@dataclass(frozen=True)
class InterplaySettings(Settings):
    interplay: bool = setting(True, "For a proton plan, also deliver each spot in the breathing phase of its moment.")
    breathing_period_s: float = setting(4.0, "Length of one breath, in seconds.", minimum=0.5, maximum=30.0)
    starting_phase_percent: float | None = setting(
        None,
        "Where in the breath every beam starts, in percent from the first phase. Without it, each starts at random.",
        minimum=0,
        maximum=100,
        advanced=True,
    )
    interplay_fractions: int = setting(
        3, "How many single fractions to show beside the whole course.", minimum=0, maximum=20, advanced=True
    )


@dataclass(frozen=True)
class PhaseSettings(Settings):
    planning_phase: float | None = setting(
        None,
        "Number of the reference phase that the structures were drawn on, where dose is accumulated. "
        "A 4D reference with structures needs it.",
        minimum=0,
        maximum=1000,
    )
    phases: tuple[float, ...] = setting(
        (), "Numbers of the test phases to evaluate. Without them, all are.", minimum=0, maximum=1000, advanced=True
    )
    fixed_structures: tuple[str, ...] = setting(
        (),
        "Structures that stay where they were drawn. An ITV always does, and then a PTV too.",
        advanced=True,
    )
    own_motion: bool = setting(
        False,
        "Follow the test phases' own motion and not the reference's, as for a scan of another day.",
        advanced=True,
    )
    breathing: InterplaySettings = field(default_factory=InterplaySettings)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
