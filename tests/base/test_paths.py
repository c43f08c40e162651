"""What an input names, and what an output may replace."""

from posixpath import dirname

import pytest
from hypothesis import given

from asyncmr.base import globs, limits, paths
from asyncmr.base.errors import AlreadyExists, Conflict, InvalidRequest, NotFound
from support.strategies import strings_of


class Tree:
    """A path that ends in a slash is an empty directory."""

    def __init__(self, *files):
        self.nodes = {}
        for path in files:
            self.nodes[path] = paths.Node(path, False, 1)
            while path != "/":
                path = dirname(path)
                self.nodes[path] = paths.Node(path, True, 0)

    def stat(self, path):
        return self.nodes.get(path)

    def children(self, path):
        below = (name for name in self.nodes if dirname(name) == path and name[-1] != "/")
        return [self.nodes[name] for name in sorted(below)]


LOGS = Tree("/l/a1", "/l/a2", "/l/b/x", "/l/b/_tmp/y", "/l/.dot", "/l/_SUCCESS", "/m[1]/x", "/m1/x")


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("/l", "/l/a1 /l/a2 /l/b/x"),
        ("/l/*", "/l/a1 /l/a2 /l/b/x"),
        ("/l/a?", "/l/a1 /l/a2"),
        ("/l/a[!1]", "/l/a2"),
        ("/l/{b,a{2,1},none}", "/l/b/x /l/a2 /l/a1"),
        ("/l/{a1,a*}", "/l/a1 /l/a2"),
        ("/*/*/x", "/l/b/x"),
        ("/l/_SUCCESS", "/l/_SUCCESS"),
        ("/l/.*", "/l/.dot"),
        ("/m[1]", "/m[1]/x"),
        ("/m[1]/*", "/m[1]/x"),
        ("/l/**/[ax]*", "/l/a1 /l/a2 /l/b/x"),
        ("/**/x", "/l/b/x /m1/x /m[1]/x"),
        ("/l/**", "/l/a1 /l/a2 /l/b/x"),
        ("/l/**/**/*", "/l/a1 /l/a2 /l/b/x"),
        ("/l/*{1,x}" + "{,z}" * 7, "/l/a1"),
        ("/l/{b/?,a2}" + "{,z}" * 7, "/l/b/x /l/a2"),
        ("/?/{_SUCCESS,a1}" + "{,z}" * 7, "/l/_SUCCESS /l/a1"),
    ],
)
def test_an_input_names_its_visible_files_once_and_in_order(pattern, files):
    assert [node.path for node in globs.input_files(LOGS, pattern, [])] == files.split()


@pytest.mark.parametrize("pattern", ["/none", "/l/z*", "/l/a1/*", "/L/*", "/l/{a1"])
def test_an_input_that_names_nothing_is_not_found(pattern):
    with pytest.raises(NotFound, match="does not exist"):
        globs.input_files(LOGS, pattern, [])


@pytest.mark.parametrize(
    ("pattern", "skipped"),
    [
        ("/l", "/l/.dot /l/_SUCCESS /l/b/_tmp"),
        ("/l/*[t1]", "/l/.dot"),
        ("/l/**/x", "/l/b/_tmp"),
        ("/l/{*,.dot}", "/l/_SUCCESS /l/b/_tmp"),
    ],
)
def test_hidden_names_that_are_left_out_are_listed(pattern, skipped):
    globs.input_files(LOGS, pattern, hidden := [])

    assert sorted(hidden) == skipped.split()


@pytest.mark.parametrize("group", ["{a,b}", "*{a,b}"])
def test_many_alternatives_list_a_directory_once(group):
    tree, listed = Tree(*(f"/d/{n:013b}".translate({48: "a", 49: "b"}) for n in range(2000))), []
    children = tree.children
    tree.children = lambda path: listed.append(path) or children(path)

    assert len(globs.glob(tree, f"/d/{group * 13}*")) == 2000
    assert listed == ["/d"]


def test_a_pattern_with_too_many_alternatives_is_refused():
    with pytest.raises(InvalidRequest, match="alternatives"):
        globs.glob(LOGS, "/" + "{a,b}" * 40)


OUTPUTS = Tree(
    *("/old/_SUCCESS", "/old/part-00000", "/empty/", "/file", "/unfinished/part-00000"),
    *("/mixed/_SUCCESS", "/mixed/part-00000", "/mixed/notes/mine.txt"),
)


@pytest.mark.parametrize("output", ["/old", "/empty"])
def test_an_earlier_output_or_an_empty_directory_is_replaced_only_on_request(output):
    paths.check_output(OUTPUTS, output, True, ["/older/part-00000"])
    with pytest.raises(AlreadyExists, match="give overwrite"):
        paths.check_output(OUTPUTS, output, False, [])


@pytest.mark.parametrize(
    ("output", "inputs", "reason"),
    [
        ("/old", ["/old/part-00000"], "holds the input"),
        ("/old", ["/old"], "holds the input"),
        ("/", ["/file"], "holds the input"),
        ("/file", [], "not an earlier job's output"),
        ("/unfinished", [], "not an earlier job's output"),
        ("/mixed", [], "no job wrote /mixed/notes/mine.txt"),
        ("/file/a/b", [], "/file is a file"),
    ],
)
def test_nothing_else_is_replaced_even_on_request(output, inputs, reason):
    with pytest.raises(Conflict, match=reason):
        paths.check_output(OUTPUTS, output, True, inputs)


def test_a_new_output_needs_no_parent():
    paths.check_output(OUTPUTS, "/new/deep/out", False, ["/file"])


@given(strings_of("/", "/", "/./", "a", "é ", "b.c"))
def test_a_path_has_one_spelling(path):
    normal = paths.normalize(path)
    assert normal == paths.normalize(normal) == paths.normalize(f".//{path}/")
    assert normal.replace("/", "") == path.replace("/./", "").replace("/", "")
    assert normal.startswith("/") and "//" not in normal


@pytest.mark.parametrize(
    "path",
    [
        "..",
        "/a/../b",
        "a\0",
        "a\n",
        "\udcff",
        "é" * limits.PATH_BYTES,
        "a/" * limits.PATH_DEPTH + "a",
    ],
    ids=lambda path: ascii(path[:8]),
)
def test_a_path_that_climbs_or_cannot_be_stored_is_refused(path):
    with pytest.raises(InvalidRequest):
        paths.normalize(path)


def test_a_local_path_becomes_absolute_and_a_url_stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert paths.as_local("a") == paths.as_local(f"file://{tmp_path}/a") == f"file:{tmp_path}/a"
    assert paths.as_local("s3://bucket/a") == "s3://bucket/a"
