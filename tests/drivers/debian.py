"""Packages of another Debian release, unpacked into a folder. It needs apt, but no root."""

import subprocess
import tempfile
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def unpack(root, suite, packages):
    """With all that they depend on, down to the C library."""
    targets = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
    mirror = targets.split()[0]
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch)
        for folder in "lists/partial", "archives/partial", "parts":
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(
            "".join(
                f"deb [signed-by={KEYRING}] {mirror} {each} main\n"
                for each in {suite, suite.removesuffix("-backports")}
            )
        )
        settings = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "parts",
            "Dir::State::Lists": state / "lists",
            "Dir::State::Status": state / "status",
            "Dir::Cache": state,
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        _run(*apt, "update")
        _run(*apt, "install", "--download-only", "--no-install-recommends", "-t", suite, *packages)
        for archive in (state / "archives").glob("*.deb"):
            _run("dpkg", "--extract", archive, root)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout
