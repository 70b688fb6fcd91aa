"""Truncated, corrupt and lying files get one of our errors, quickly."""

import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.project.hostile import KINDS, refusal

MUTATIONS = int(os.environ.get("PUZZLELIB_TEST_MUTATIONS", "150"))
WORDS = [
    b"\0",
    b"\xff" * 4,
    b"-1",
    b"1e999",
    b"NaN",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b'""',
    b"\n",
    b";",
    b"9" * 20,
]


def test_under_a_cap_on_memory_and_time(tmp_path):
    command = [sys.executable, "-m", "tests.project.hostile", tmp_path]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr


def mutated(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        place, word = random.integers(min(len(content), 6000)), WORDS[random.integers(len(WORDS))]
        match random.integers(4):
            case 0:
                content[place] ^= 1 << random.integers(8)
            case 1:
                content[place] = random.choice(list(b"0123456789-.,"))
            case 2:
                content[place : place + len(word)] = word
            case 3:
                content[place : place + random.integers(8)] = word
    return content


@pytest.mark.full
@pytest.mark.parametrize("name", KINDS)
def test_mutated_files_are_read_or_refused(any_driver, tmp_path, name):
    kind, random = KINDS[name], np.random.default_rng(zlib.crc32(name.encode()))
    good, path, refused = kind.good(), tmp_path / kind.name, 0
    for _ in range(MUTATIONS):
        path.write_bytes(mutated(good, random))
        refused += refusal(kind, path) is not None
    assert refused
