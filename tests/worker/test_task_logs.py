import os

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
