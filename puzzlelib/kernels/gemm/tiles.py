"""The shapes in which tile.cl is compiled."""

from typing import NamedTuple

from ...opencl import DType, Target, compute_dtype
from ...opencl.watchdog import work_of
from ..launch import Matrix, matrix_for, round_up
from .loaders import Loader


class Operands(NamedTuple):
    """What a tile's program depends on, of A and B."""

    dtype: DType
    matrix: Matrix | None
    widths: tuple[int, int]  # the elements that can be fetched at once
    k_majors: tuple[bool, bool]

    @staticmethod
    def of(target: Target, dtype: DType, widths: tuple[int, int], k_majors: tuple[bool, bool]) -> "Operands":
        """Symbolic widths become plain ones."""
        matrix = matrix_for(target, dtype)
        first, second = (8 if matrix and width == 8 else 4 if width >= 4 else 1 for width in widths)
        return Operands(dtype, matrix, (first, second), k_majors)

    @property
    def packed(self) -> int:
        """The elements in a word of local memory."""
        return 2 if self.matrix else 1

    @property
    def is_mma(self) -> bool:
        return self.matrix is not None and self.matrix.is_mma

    def label(self, name: str) -> str:
        return self.matrix.label(name) if self.matrix else name


def operands_of(target: Target, dtype: DType, a: Loader, b: Loader) -> Operands:
    return Operands.of(target, dtype, (a.width, b.width), (a.k_major, b.k_major))


class Tile(NamedTuple):
    """The fields are in the order of tuning tables."""

    m: int
    n: int
    item_m: int
    item_n: int
    k: int  # of one step

    def __str__(self) -> str:
        return f"{self.m}×{self.n}×{self.k} by {self.item_m}×{self.item_n}"

    @property
    def sums(self) -> int:
        """Of a work-item."""
        return self.item_m * self.item_n

    @property
    def group(self) -> int:
        return self.m * self.n // self.sums

    def work(self, k: int, dtype: DType) -> int:
        """Of a group whose K is this long."""
        area, k = self.m * self.n, round_up(k, self.k)
        return work_of(area * k, (self.m + self.n) * k + area, dtype)

    def widths(self, operands: Operands) -> list[int]:
        """Of the fetches of A and B. Each work-item must get a whole piece: see stage.cl."""
        widths = []
        for lines, widest, k_major in zip((self.m, self.n), operands.widths, operands.k_majors, strict=True):
            share = lines * self.k // (self.group * (1 if k_major else operands.packed))
            most = min(widest, share, 8 if k_major or operands.is_mma else 4)
            widths.append(most if most >= 4 else 1)
        return widths

    def local_bytes(self, operands: Operands) -> int:
        """At most."""
        if operands.matrix and operands.is_mma:
            handover = 16 * self.m // self.item_m * (4 * self.n // self.item_n + 8)
            return max(4 * self.k * (self.m + self.n), handover) + operands.matrix.local_bytes(self.group)
        padding = sum(4 if k_major else 16 for k_major in operands.k_majors)
        words = 2 * self.k // operands.packed * (self.m + self.n + padding)
        return words * compute_dtype(operands.dtype).itemsize

    def definitions(self, operands: Operands) -> dict[str, int]:
        names = "TILE_M", "TILE_N", "ITEM_M", "ITEM_N", "TILE_K", "A_WIDTH", "B_WIDTH", "PACKED", "MMA"
        return dict(
            zip(names, (*self, *self.widths(operands), operands.packed, operands.is_mma), strict=True)
        )


# Tuning tables name these, so none may be removed.
TILES = (
    Tile(128, 128, 8, 8, 8),
    Tile(64, 128, 4, 8, 8),
    Tile(128, 64, 8, 4, 8),
    Tile(64, 64, 4, 4, 16),
    Tile(32, 128, 4, 4, 8),
    Tile(32, 32, 4, 4, 8),
    Tile(16, 16, 1, 4, 16),
    Tile(4, 64, 1, 4, 16),
    Tile(64, 4, 1, 4, 16),
    Tile(128, 128, 8, 8, 16),
    Tile(128, 128, 16, 8, 8),
    Tile(64, 128, 8, 8, 16),
    Tile(128, 64, 8, 8, 16),
)
DOT2_TILES = tuple(tile._replace(k=2 * tile.k) for tile in (TILES[10], *TILES[:7]))
MMA_TILES = (
    Tile(128, 128, 16, 8, 32),
    Tile(128, 128, 8, 8, 32),
    Tile(64, 128, 8, 8, 32),
    Tile(128, 64, 8, 8, 32),
    Tile(64, 128, 4, 8, 32),
    Tile(128, 64, 8, 4, 32),
    Tile(64, 64, 4, 8, 32),
    Tile(32, 128, 4, 8, 32),
    Tile(128, 32, 8, 4, 32),
    Tile(32, 32, 4, 4, 32),
)


def tiles_of(matrix: Matrix | None) -> tuple[Tile, ...]:
    return TILES if matrix is None else MMA_TILES if matrix.is_mma else DOT2_TILES
