"""A simulated machine: an address, a disk, and the processes that run on it."""

from simulation.machinery.disk import Disk


class Machine:
    def __init__(self, name, network, home):
        self.name, self.clock, self.random = name, network.clock, network.random
        self.address = f"127.0.1.{len(network.machines) + 1}"
        self.disk = Disk(home / name, self.random)
        self.processes = []  # Dead ones too.
        self.has_power = True
        self.is_slow = False
        self.drops_writes = False  # If so, a write to another machine may break its connection.
        network.machines[self.address] = self

    def living(self):
        return [process for process in self.processes if process.is_alive]

    def disk_delay_s(self):
        draw = self.random.random()
        if self.is_slow or draw < 0.005:
            return self.random.uniform(0, 0.4)
        return draw * 0.004

    def crash(self, loses_power=False):
        """Kill every process.

        This may be called in the middle of a sync. The caller's Python code then runs on to its
        next wait, so the disk is put back afterwards as it is now.
        """
        disk = self.disk
        self.clock.after(0, disk.snapshot_after_power_cut() if loses_power else disk.snapshot())
        self.has_power = self.has_power and not loses_power
        for process in self.living():
            process.kill()
