"""What is left to libraries: the lock on a folder, and when they are imported."""

import subprocess
import sys

import pytest

from puzzlelib.errors import FileError
from puzzlelib.files import holding

HOLDER = """
import sys, pathlib, puzzlelib.files
print(sorted({"filelock", "pooch", "requests"} & set(sys.modules)))
with puzzlelib.files.holding(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    input()
"""


def test_a_lock_leaves_no_file_and_ends_with_a_killed_process(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as holder:
        assert [holder.stdout.readline() for _ in range(2)] == ["[]\n", "held\n"]
        with pytest.raises(FileError, match="another process"), holding(tmp_path):
            pass
        holder.kill()
    with holding(tmp_path):
        assert not any(tmp_path.iterdir())
