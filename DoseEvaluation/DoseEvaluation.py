"""The Dose Evaluation module. Its library loads on first use, so that Slicer starts no slower."""

from typing import Any

from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

HELP = """
<p>Tells whether a CT is fit for dose calculation. Choose the real CT as the reference and the CT to judge, and click
Apply. One photon or proton plan is calculated on both, and the report gives a verdict from DVH, gamma and range.</p>
<p>Job also offers each step alone, robustness, 4D CTs, cohorts, fitting a machine, and the export of structures.</p>
<p>To try it, load the generated pelvis from Sample Data. Research software, not a medical device.</p>
"""


class DoseEvaluation(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Dose Evaluation"
        parent.categories = ["Radiotherapy"]
        parent.dependencies = ["DoseReadyCommon"]
        parent.contributors = ["The DoseReady developers"]
        parent.helpText = HELP
        parent.acknowledgementText = "Part of DoseReady. Apache License 2.0."


class DoseEvaluationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from DoseEvaluationLib.scene.forms import forms
        from DoseEvaluationLib.scene.logic import DoseEvaluationLogic
        from DoseReadyLib.scene.panel.panel import Panel

        super().setup()
        self.logic = DoseEvaluationLogic()
        self.panel = Panel(self.layout, self.logic, forms())

    def enter(self) -> None:
        self.panel.refresh()

    def cleanup(self) -> None:
        self.panel.close()


class DoseEvaluationTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from DoseEvaluationLib.scene.self_test import run_self_test

        run_self_test()
        self.delayDisplay("Dose Evaluation passed its self-test.")


def __getattr__(name: str) -> Any:
    if name == "DoseEvaluationLogic":
        from DoseEvaluationLib.scene.logic import DoseEvaluationLogic

        return DoseEvaluationLogic
    raise AttributeError(name)
