"""The description of a product: its sizes, its two loaders and where its results go."""

from typing import NamedTuple

from .loaders import Loader


class Destination(NamedTuple):
    """A column is split into digits of `extents`, innermost first. `strides` has one more, for the rest."""

    batch_stride: int
    row_stride: int
    extents: tuple[int, ...] = ()
    strides: tuple[int, ...] = (1,)
    bias_stride: int = 0  # between batches
    bias_by_row: bool = False  # else by column
    # On a GPU: the digits are a row's instead, and columns are channels that lie side by side.
    channels_last: bool = False


class Sizes(NamedTuple):
    """All that the cost models know of a Product."""

    batch: int
    m: int
    n: int
    k: int


class Product(NamedTuple):
    """`batch` times an M×K matrix A by a K×N matrix B."""

    batch: int
    m: int
    n: int
    k: int
    a: Loader
    b: Loader
    destination: Destination
    label: str  # in profiles
    family: tuple[int, ...]  # the sizes that stay when the number or the size of the samples changes
    batch_extents: tuple[int, ...] = ()  # of the batch axes, innermost first, without the outermost

    @property
    def is_dense(self) -> bool:
        """Whether its results lie in order, without gaps."""
        return not self.destination.channels_last and self.destination[:4] == (
            self.m * self.n,
            self.n,
            (),
            (1,),
        )

    @property
    def with_channels_last(self) -> "Product":
        """Its transpose, whose rows are the destination's columns: B then comes first."""
        destination = self.destination._replace(row_stride=1, bias_by_row=False, channels_last=True)
        return self._replace(m=self.n, n=self.m, a=self.b, b=self.a, destination=destination)

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k


class Partition(NamedTuple):
    """How a schedule cuts a product into tasks."""

    tile_m: int
    tile_n: int
    k_per_split: int
