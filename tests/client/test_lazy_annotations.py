"""Scripts whose annotations only Python 3.14 accepts."""

import sys

import pytest

from support import commands

SCRIPT = """
import abc, dataclasses, threading, typing
import asyncmr

if typing.TYPE_CHECKING:
    from nowhere import Missing

unrelated_and_unpicklable = threading.Lock()

class Shape(abc.ABC):
    sides: int

    @abc.abstractmethod
    def size(self) -> int: ...

@dataclasses.dataclass
class Node(Shape):
    number: int
    next: Node | None = None

    def size(self) -> int:
        return 1 + (self.next.size() if self.next else 0)

def chain(number: Missing, *, last: Missing = None) -> Missing:
    return chain(number - 1, last=Node(number, last)) if number else last

class Chains(asyncmr.Job):
    def map(self, offset: int, line: Missing):
        yield chain(int(line)).size(), chain(1)

print(list(asyncmr.run(Chains, "in")))
Missing = int
print(chain.__annotations__["return"])
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_a_job_travels_with_annotations_that_cannot_be_evaluated(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "in").write_text("3")

    printed = commands.run([sys.executable, "script.py"], cwd=tmp_path).stdout

    assert printed == "[(3, Node(number=1, next=None))]\n<class 'int'>\n"
