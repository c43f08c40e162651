import os

import pytest

from asyncmr.worker import task_logs


def test_a_folder_that_is_removed_while_it_is_listed_has_no_logs(tmp_path, monkeypatch):
    (folder := tmp_path / "logs" / "job").mkdir(parents=True)
    scandir = os.scandir

    def remove_first(path):
        folder.rmdir()
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", remove_first)
        assert task_logs.of_job([tmp_path], "job") == []
    assert not folder.exists()


@pytest.mark.parametrize(
    ("earlier", "heading"),
    [([""], ""), (["one", "", "two"], "==> earlier logs on w that are left out: 2 <==\n")],
)
def test_a_tail_counts_only_the_earlier_logs_that_have_text(tmp_path, earlier, heading):
    paths = []
    for number, text in enumerate([*earlier, "last"]):
        paths.append(tmp_path / f"{number}.log")
        paths[-1].write_text(text)

    found = b"".join(task_logs.last_texts(paths, "w", 4)).decode()

    assert found == f"{heading}==> {len(earlier)} on w <==\nlast\n"
