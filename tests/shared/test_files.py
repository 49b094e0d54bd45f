import errno
import os

import pytest

from burnfed.shared.errors import BurnfedError, InputError
from burnfed.shared.files import new_folder, write_atomically


def test_a_full_disk_gives_a_clear_error_and_leaves_the_last_good_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_atomically(tmp_path / "model", b"good")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(BurnfedError, match="model: No space left"):
        write_atomically(tmp_path / "model", b"newer")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"model": b"good"}


def test_a_folder_appears_whole_or_not_at_all_and_is_never_overwritten(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "out") as draft:
        (draft / "half").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with new_folder(tmp_path / "out") as draft:
        (draft / "whole").touch()
    with pytest.raises(InputError, match="already exists"), new_folder(tmp_path / "out"):
        pass
