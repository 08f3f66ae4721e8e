"""The verdict on a whole log."""

from dataclasses import dataclass

from ..logs import Log
from . import imu_findings, reference_findings
from .findings import Finding, counted
from .recording import Recording

MIN_SAMPLES = 10


@dataclass(frozen=True)
class Checkup:
    name: str
    findings: list[Finding]

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "fault"]

    @property
    def is_fit(self) -> bool:
        return not self.faults


def check(log: Log) -> Checkup:
    """Judge a log. Read it with `guard=False`, so that wrong units become a finding and not an error."""
    recording = Recording(log.imu)
    if recording.readings < MIN_SAMPLES:
        count = counted(recording.readings, "sample")
        return Checkup(
            log.name, [Finding("samples", "fault", f"only {count} with a time and six values. Record again")]
        )
    findings = list(imu_findings.of_stream(recording))
    # Seconds and SI units are the measure of all the rest.
    if not any(finding.topic in ("rate", "units") and finding.level == "fault" for finding in findings):
        findings += imu_findings.of_motion(recording)
        if log.reference:
            findings += reference_findings.of_reference(recording, log.reference)
    return Checkup(log.name, findings)
