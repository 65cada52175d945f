"""What is wrong with a deployment, and how to put it right."""

from drumbeat.admin.doctor.examining import examine
from drumbeat.admin.doctor.findings import Finding

__all__ = ["Finding", "examine"]
