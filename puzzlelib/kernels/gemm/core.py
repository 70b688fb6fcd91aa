"""Launching a product on either schedule."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...opencl import DType, Kernel, Shape, Target, Tensor, compute_dtype
from ...opencl.symbols import greatest, least, lifted
from ...opencl.tuning import Choice
from ..cores.column_sums import vectors_in_group
from ..launch import Launch, ceil_div, group_size, pack, planned, round_up, vec_size_for
from ..launch.primitive import perform
from . import cpu_schedule, few_rows
from .choice import choose
from .epilogue import PLAIN, Epilogue, EpilogueConfig
from .launches import ProductLaunch
from .product import Partition, Product
from .tiles import Tile, operands_of

_STORE_ONLY = Epilogue()
_BUILDS_ON = {"general": "strided", "im2row": "im2col"}  # loaders
_STATS_ROWS = 4  # of channels-last results, that the second pass of split-K makes one part of the statistics


def gemm(
    product: Product,
    a: Tensor,
    b: Tensor,
    out: Tensor,
    epilogue: Epilogue = _STORE_ONLY,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> None:
    """The epilogue gets alpha · product + beta · out as its sum."""
    driver, real = out.driver, compute_dtype(out.dtype)
    features = beta != 0, epilogue.bias is not None, epilogue.config
    plan = _plan(driver.runtime.target, out.dtype, product, *features, choose(driver, out.dtype, product))
    driver.runtime.flops += plan.flops

    output = epilogue.output(out, plan.multiply.parts)
    partials = out._new((plan.partials,), real) if plan.partials else None
    shared = *output.arguments, partials, real.type(alpha), real.type(beta)
    plan.multiply.run((a, b, *shared), output.written if partials is None else (partials,))
    if plan.reduce and partials is not None:
        if plan.splits_shape and alpha == 1:
            matrix, row = partials._view(plan.splits_shape), out._view(plan.splits_shape[1:])
            perform(AddSplits(plan.reduce), (matrix,), (row,))
        else:
            plan.reduce(*shared, writes=output.written)
    output.finish()


class AddSplits(NamedTuple):
    """The Primitive of a second pass of split-K that only adds: it reads a row for each split."""

    launch: Launch

    def run(self, reads: Sequence[Any], writes: Sequence[Any]) -> None:
        (partials,), (out,) = reads, writes
        number = partials.dtype.type
        self.launch(*_STORE_ONLY.output(out).arguments, partials, number(1), number(0), writes=(out,))


class _GemmLaunches(NamedTuple):
    multiply: ProductLaunch
    reduce: Launch | None  # with split-K
    partials: int  # the elements between the two
    flops: int
    splits_shape: Shape | None = None  # of the partials as a matrix, if the result is the sum of its rows


@planned
def _plan(
    target: Target,
    dtype: DType,
    product: Product,
    accumulates: bool,
    has_bias: bool,
    config: EpilogueConfig,
    choice: Choice,
) -> _GemmLaunches:
    a, b, vec_size = product.a, product.b, vec_size_for(target, dtype, on_gpu=4)
    label = product.label
    if few_rows.is_choice(choice):
        product, cut, definitions, work = few_rows.schedule(target, dtype, product, choice)
        a, b, group, row_multiple, scratch = product.a, product.b, target.max_group, 1, None
    elif target.is_gpu:
        tile, operands = Tile(*choice[:-1]), operands_of(target, dtype, a, b)
        cut, definitions = Partition(tile.m, tile.n, choice[-1]), tile.definitions(operands)
        group, row_multiple, scratch = tile.group, 1, None
        work, label = tile.work(least(cut.k_per_split, product.k), dtype), operands.label(label)
    else:
        blocking = cpu_schedule.blocking_for(target, compute_dtype(dtype))
        cut, definitions = Partition(*choice), blocking.definitions(product)
        group, row_multiple, scratch, work = 1, blocking.micro_m, blocking.scratch_elements, 0
    by_row = product.destination.bias_by_row
    definitions |= {"ROW_BIAS": has_bias and by_row, "COLUMN_BIAS": has_bias and not by_row}
    kernel = _kernel(
        target, dtype, product, config, label=label, group=group, ACCUMULATE=accumulates, **definitions
    )

    tiles_m, tiles_n = ceil_div(product.m, cut.tile_m), ceil_div(product.n, cut.tile_n)
    splits = greatest(1, ceil_div(product.k, cut.k_per_split))
    tasks = product.batch * tiles_m * tiles_n * splits
    partial_rows, vectors = round_up(product.m, row_multiple), ceil_div(product.n, vec_size)
    split_vectors = product.batch * partial_rows * vectors
    bands = ceil_div(product.m, _split_k_rows(product, config))
    if product.destination.channels_last:
        channels, parts = product.batch * product.n, tiles_m if splits == 1 else bands
    else:
        channels, parts = product.batch * product.m, tiles_n if splits == 1 else vectors
    problem = pack(
        kernel,
        "Problem",
        product,
        **cut._asdict(),
        tasks=tasks,
        partial_rows=partial_rows,
        partial_vectors=vectors,
        split_vectors=split_vectors,
        channels=channels,
        stats_field=parts * channels * config.has_stats,
        tiles_m=tiles_m,
        tiles_n=tiles_n,
        splits=splits,
        a_strides=a.batch_strides,
        b_strides=b.batch_strides,
    )
    parameters = pack(kernel, "Product", product, a=dict(a.layout), b=dict(b.layout), problem=problem)
    groups = tasks if target.is_gpu else least(tasks, cpu_schedule.workers_for(target, product))
    multiply = ProductLaunch(Launch(kernel, groups, parameters, work), parts, scratch)
    if splits == 1:
        return _GemmLaunches(multiply, None, 0, product.flops)

    count = product.batch * bands * vectors
    slots = lifted(vectors_in_group, target, count, splits)
    sizes = {"vectors": vectors, "bands": bands, "count": count, "slot_bits": slots.bit_length() - 1}
    reduce = Launch(
        Kernel(kernel.source, "reduce_split_k", group_size(target), f"{product.label} (split-K)"),
        ceil_div(count, slots),
        pack(kernel, "SplitK", product, problem=problem, **sizes),
    )
    only_adds = target.is_gpu and config == PLAIN and not (accumulates or has_bias)
    is_matrix = only_adds and product.is_dense and product.n % vec_size == 0
    shape = (splits, channels * product.n) if is_matrix else None
    return _GemmLaunches(multiply, reduce, splits * split_vectors * vec_size, product.flops, shape)


def _split_k_rows(product: Product, config: EpilogueConfig) -> int:
    return _STATS_ROWS if config.has_stats and product.destination.channels_last else 1


def _kernel(target: Target, dtype: DType, product: Product, config: EpilogueConfig, **more: Any) -> Kernel:
    a, b = product.a, product.b
    loaders = {a.name, b.name, *(_BUILDS_ON[each.name] for each in (a, b) if each.name in _BUILDS_ON)}
    files = [
        "bits" if target.is_gpu else "runs",
        *sorted(loaders, key=lambda name: (name in _BUILDS_ON, name)),
        "core",
        *["one_row"] * (not target.is_gpu and loaders == {"strided"}),
        target.schedule,
        "split_k",
    ]
    is_few = a.name == few_rows.NAME
    return config.kernel(
        target,
        [f"gemm/{name}.cl" for name in ((a.name, "split_k") if is_few else files)],
        a.name if is_few else "gemm",
        dtype,
        vec_size=vec_size_for(target, dtype, on_gpu=4),
        READS_AHEAD=False,
        A_LOADER=a.name,
        B_LOADER=b.name,
        A_LAYOUT=f"{a.name}_layout",
        B_LAYOUT=f"{b.name}_layout",
        A_K_MAJOR=a.k_major,
        B_K_MAJOR=b.k_major,
        SPLIT_K_GROUP=group_size(target),
        RANK=max(a.rank, b.rank),
        BATCH_AXES=len(a.batch_strides),
        DIGITS=len(product.destination.extents),
        CHANNELS_LAST=product.destination.channels_last,
        SPLIT_K_ROWS=_split_k_rows(product, config),
        **more,
    )
