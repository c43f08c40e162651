"""What clients do. To add a workload, subclass `Workload` in a file here and list it below."""

from simulation.workloads.abandoned_uploads import AbandonedUploads
from simulation.workloads.files import Files
from simulation.workloads.jobs import Jobs
from simulation.workloads.trees import Trees
from simulation.workloads.upkeep import Upkeep

ALL = [Files, Files, Jobs, Jobs, Trees, Upkeep, AbandonedUploads]  # Twice means twice as likely.
