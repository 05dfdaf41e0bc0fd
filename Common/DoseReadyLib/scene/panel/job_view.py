"""Apply, and the running job's progress, log and Cancel."""

import logging
from collections.abc import Callable
from typing import Any

import qt

from DoseReadyLib.errors import InputError, explain_shortage
from DoseReadyLib.scene.jobs import Cancelled, Job, JobFailed
from DoseReadyLib.scene.panel.form import plain_label
from DoseReadyLib.scene.wording import in_slicers_terms


class JobView:
    def __init__(self, layout: Any, start: Callable[[], Job], on_result: Callable[[Any], None]) -> None:
        self.job: Job | None = None
        self._start, self._on_result = start, on_result
        self._obstacle = ""
        self._lines_shown = 0

        self.applyButton = qt.QPushButton("Apply")
        self.applyButton.toolTip = "Start the job. Slicer stays usable while it runs."
        self.applyButton.connect("clicked()", self._apply)
        self.cancelButton = qt.QPushButton("Cancel")
        self.cancelButton.toolTip = "Stop the job now. It leaves no node, and only files that a job can resume from."
        self.cancelButton.connect("clicked()", self.cancel)
        self.progressBar = qt.QProgressBar()
        self.progressBar.toolTip = "How much of the job is done."
        self.status = plain_label("What is missing before Apply, what the job is doing, or why it stopped.")
        self.log = qt.QPlainTextEdit()
        self.log.readOnly, self.log.toolTip = True, "The steps and messages of the last job."
        self.log.setMaximumHeight(120)

        running = qt.QHBoxLayout()
        running.addWidget(self.progressBar)
        running.addWidget(self.cancelButton)
        layout.addWidget(self.applyButton)
        layout.addLayout(running)
        layout.addWidget(self.status)
        self._timer = qt.QTimer()
        self._timer.setInterval(100)
        self._timer.connect("timeout()", self._watch)

    def set_obstacle(self, reason: str) -> None:
        """Why Apply cannot be clicked; empty when it can."""
        self._obstacle = in_slicers_terms(reason)
        if not self.job:
            self._rest(self._obstacle)

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self._watch()

    def _apply(self) -> None:
        self.log.clear()
        self._lines_shown = 0
        try:
            self.job = self._start()
        except Exception as error:
            self._rest(explained(error))
            return
        self._set_running(True)
        self._timer.start()
        self._watch()

    def _watch(self) -> None:
        if not (job := self.job):
            return
        job.poll()
        for line in job.log[self._lines_shown :]:
            self.log.appendPlainText(line)
        self._lines_shown = len(job.log)
        self.progressBar.value, self.status.text = job.percent, job.label
        if job.is_finished:
            self._timer.stop()
            self.job = None
            self._rest(explained(job.error) if job.error else self._obstacle)
            if not job.error:
                self._on_result(job.result())

    def _rest(self, message: str) -> None:
        self._set_running(False)
        self.status.text = message

    def _set_running(self, is_running: bool) -> None:
        self.applyButton.enabled = not (is_running or self._obstacle)
        self.progressBar.visible = self.cancelButton.visible = is_running


def explained(error: BaseException) -> str:
    if isinstance(error, (InputError, Cancelled, JobFailed)):
        return str(error)
    if isinstance(error, (OSError, MemoryError)):
        return explain_shortage(error)
    logging.error("DoseReady failed.", exc_info=error)
    return f"The job failed: {error!r}. Slicer's error log has the details."
