"""What clients do. To add a workload, subclass `Workload` in a file here and list it below."""

from simulation.workloads.abandoned_uploads import AbandonedUploads
from simulation.workloads.continuous import Continuous
from simulation.workloads.files import Files
from simulation.workloads.indexes import Indexes
from simulation.workloads.jobs import Jobs
from simulation.workloads.resource_jobs import IndexJobs, TableJobs, TopicJobs
from simulation.workloads.tables import Tables
from simulation.workloads.topics import Topics
from simulation.workloads.trees import Trees
from simulation.workloads.upkeep import Upkeep

# Twice means twice as likely.
ALL = [*[Files, Jobs, Tables, Topics, Continuous, Indexes] * 2, Trees, Upkeep, AbandonedUploads]
RESOURCE_JOBS = [TableJobs, TopicJobs, IndexJobs]  # Slow to simulate, so run apart and less often.
