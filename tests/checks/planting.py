"""Stands in for a compiler that gets a kernel wrong."""

from puzzlelib.opencl.programs import Programs

WRONG_MAP = "mask = prefix_mask(left);", "mask = prefix_mask(left - 1);"


def plant(right, wrong, setattr=setattr):
    """Every program that has the text `right` is built with `wrong` in its place."""
    obtain = Programs._obtain

    def miscompile(self, kernel):
        return obtain(self, kernel._replace(source=kernel.source.replace(right, wrong)))

    setattr(Programs, "_obtain", miscompile)


def planting(*texts):
    """The same as a line for another process."""
    return f"from tests.checks.planting import plant; plant(*{texts!r})"
