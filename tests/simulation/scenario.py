"""The outline of a history. With only a few kinds of work and fault in each, those meet often."""

from dataclasses import dataclass

from simulation import faults, workloads


@dataclass
class Scenario:
    workloads: list
    faults: list
    strikes: int  # How many times a fault strikes.
    storm_s: float
    workers: int
    racks: int
    min_copies: int
    standbys: int

    @classmethod
    def draw(cls, random):
        return cls(
            workloads=random.sample(workloads.ALL, random.randint(1, 3)),
            faults=random.sample(faults.ALL, random.randint(1, 6)),
            strikes=random.randint(3, 10),
            storm_s=random.choice([4, 6, 10]),
            workers=random.choice([2, 3, 3, 4, 5]),
            racks=random.randint(1, 3),
            min_copies=random.choice([1, 1, 2]),
            standbys=random.choice([0, 0, 0, 0, 1, 2]),
        )

    def __str__(self):
        work, harm = (", ".join(x.__name__ for x in xs) for xs in (self.workloads, self.faults))
        machines = f"{self.workers} workers, {self.racks} racks, {self.standbys} standbys"
        return f"{machines}; workloads: {work}; faults: {harm}"
