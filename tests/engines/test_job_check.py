"""What `asyncmr check` prints."""

from support import commands

JOBS = """
import asyncmr

class Count(asyncmr.Job):
    reducers, files, max_bad_records = 4, ["stop.txt"], 9

    def map(self, offset, line):
        self.increment("lines", self.context.input_path.rpartition("/")[2])
        yield from ((word, 1) for word in line.split() if word != open("stop.txt").read())

    def reduce(self, word, counts):
        yield word, sum(counts)

    combine = reduce

    def partition(self, word, reducers):
        return 3

class Double(asyncmr.Job):
    def map(self, word, count):
        yield word, 2 * count

class Parse(Count):
    def map(self, offset, line):
        yield offset, int(line)

job = asyncmr.Pipeline(Count, asyncmr.Loop(Double, rounds=3))
"""
PRINTED = """\
== Count
input records: 2
  0	'b the a'
  0	'b'
map output: 3
  'b'	1
  'a'	1
  'b'	1
counters of lines: one=1 two=1
combine output: 2
  'a'	1
  'b'	2
the combiner keeps the answer for the key with several values
reduce output: 2
  'a'	1
  'b'	2
== Double
input records: 2
  'a'	1
  'b'	2
map output: 2
  'a'	2
  'b'	4
== output
input records: 2
  'a'	2
  'b'	4
map output: 2
  'a'	2
  'b'	4
"""


def check(folder, job, **options):
    for name, text in {"j.py": JOBS, "stop.txt": "the", "one": "b the a", "two": "b\nc"}.items():
        (folder / name).write_text(text)
    words = "check", f"j.py:{job}", "-i", "one", "-i", "two", "--records", 2
    return commands.asyncmr(*words, cwd=folder, **options)


def test_each_phase_of_each_step_is_shown_once(tmp_path):
    assert check(tmp_path, "job").stdout == PRINTED


def test_it_stops_at_the_first_bad_record_and_names_its_real_file(tmp_path):
    said = check(tmp_path, "Parse", status=1).stderr

    assert "yield offset, int(line)" in said
    assert said.endswith(f"in map, reading {tmp_path}/one at offset 0, record 'b the a'\n")


def test_it_says_when_the_sample_could_not_test_the_combiner(tmp_path):
    for name, text in {"j.py": JOBS, "stop.txt": "the", "one": "a b"}.items():
        (tmp_path / name).write_text(text)

    said = commands.asyncmr("check", "j.py:Count", "-i", "one", cwd=tmp_path).stdout

    assert "the combiner was not tested, since no key has several values\n" in said
