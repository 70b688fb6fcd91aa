"""What the GEMM core needs on AMD's and NVIDIA's chips, and the memory traffic of kernels. It needs no GPU.

python -m benchmarks.gpu_report [CHIP...] [--half] [--tiles] [--traffic]
"""

import argparse

from benchmarks import amd, nvidia, simulation, traffic
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import DryDriver, dry_run
from puzzlelib.checks.record import Case, normal
from puzzlelib.checks.records.conv.passes import Layer
from puzzlelib.checks.tiles import OneTile, tiles_for
from puzzlelib.kernels.cores.expression import Builder
from puzzlelib.kernels.gemm import Destination, Product, dense, gemm
from puzzlelib.kernels.gemm.epilogue import Epilogue
from puzzlelib.opencl import empty
from puzzlelib.opencl.dtypes import FLOAT16, FLOAT32

CHIPS = *nvidia.CHIPS, *amd.FAMILIES

_SQUARE, _ODD = normal(4096, 4096), normal(4095, 4095)
_WINDOWS = Layer((64, 128, 28, 28), (256, 128, 3, 3), padding=1)
_POINTWISE = Layer((64, 256, 28, 28), (512, 256, 1, 1))
PRODUCTS = {
    "NN": ("matmul", Case(_SQUARE, _SQUARE)),
    "NT": ("matmul", Case(_SQUARE, _SQUARE, transpose_b=True)),
    "TN": ("matmul", Case(_SQUARE, _SQUARE, transpose_a=True)),
    "odd sizes": ("matmul", Case(_ODD, _ODD)),
    "1×1": ("conv", _POINTWISE.forward()),
    "1×1 data": ("conv_backward_data", _POINTWISE.backward_data()),
    "1×1 weights": ("conv_backward_weights", _POINTWISE.backward_weights()),
    "3×3": ("conv", _WINDOWS.forward()),
    "3×3 data": ("conv_backward_data", _WINDOWS.backward_data()),
    "3×3 weights": ("conv_backward_weights", _WINDOWS.backward_weights()),
    "3×3 with statistics": ("conv_tallies", Case("implicit", *_WINDOWS.forward().args)),
    "longest epilogue": None,
}


def maker_of(chip):
    return nvidia if chip in nvidia.CHIPS else amd


def _with_longest_epilogue(target, dtype, table):
    """It adds a bias, reads a second Tensor, takes GELU's derivative and stores two results."""
    driver, builder, size = DryDriver(target, table), Builder(), 4096
    value = builder.call("pointwise/functions.cl", "gelu_backward", *map(builder.operand, ("sum", "side")))
    a, b, out, side, plain = (empty((size, size), dtype, driver=driver) for _ in range(5))
    epilogue = Epilogue(empty(size, dtype, driver=driver), builder.finish([value])[0], side, plain=plain)
    loaders = dense(size, size, k_last=True), dense(size, size, k_last=False)
    gemm(Product(1, size, size, size, *loaders, Destination(0, size), "matmul", ()), a, b, out, epilogue, 2)
    return driver.launches


def product_kernel(name, target, tile=None, dtype=FLOAT32):
    """With the default tile, unless one is given."""
    table = OneTile(tile, k_per_split=1 << 20)
    if PRODUCTS[name] is None:
        launches = _with_longest_epilogue(target, dtype, table)
    else:
        launches = dry_run(all_checks()[PRODUCTS[name][0]], PRODUCTS[name][1], dtype, target, table)
    return next(launch.kernel for launch in launches if launch.kernel.function == "gemm")


def product_resources(name, chip, tile=None, dtype=FLOAT32):
    maker = maker_of(chip)
    return maker.resources(product_kernel(name, maker.target_for(chip), tile, dtype).source, chip)["gemm"]


def print_resources(chips, dtype, every_tile):
    print("Registers / resident groups / multiply-adds of the vector instructions, and of all instructions.")
    print("On matrix cores the last is the instructions for each matrix instruction. ! marks a spill.\n")
    print(f"| Product | {' | '.join(chips)} |\n" + "|---" * (1 + len(chips)) + "|")
    targets = [maker_of(chip).target_for(chip) for chip in chips]
    tiles = dict.fromkeys(tile for target in targets for tile in tiles_for(target, dtype))
    for tile in tiles if every_tile else [None]:
        for name in PRODUCTS:
            cells = [
                _cell(product_resources(name, chip, tile, dtype))
                if tile in (None, *tiles_for(target, dtype))
                else ""
                for chip, target in zip(chips, targets, strict=True)
            ]
            print(f"| {name}{f', {tile}' if tile else ''} | {' | '.join(cells)} |", flush=True)


def _cell(needs):
    shares = dict.fromkeys(f"{share:.0%}" for share in (needs.fma_share, needs.overall_share))
    work = f"{len(needs.loop) / needs.mmas:.1f}" if needs.mmas else ", ".join(shares)
    return f"{needs.vgprs}{'!' * bool(needs.scratch)} / {needs.groups} / {work}"


def print_traffic():
    print(f"\nThe largest tile does {simulation.largest_tile_intensity():.1f} FLOP for each byte loaded.\n")
    print("| Kernel | Bytes moved over bytes needed |\n|---|---|")
    for name, counted in traffic.measure(traffic.MEMORY_BOUND).items():
        print(f"| {name} | {counted.ratio:.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", nargs="*", metavar="CHIP", help=f"default: {' '.join(CHIPS)}")
    parser.add_argument("--half", action="store_true", help="in half, not float32")
    parser.add_argument("--tiles", action="store_true", help="every tile, not only the default")
    parser.add_argument("--traffic", action="store_true", help="also count memory traffic in Oclgrind")
    options = parser.parse_args()
    if unknown := set(options.chips) - set(CHIPS):
        parser.error(f"unknown chip {unknown.pop()}")
    print_resources(options.chips or CHIPS, FLOAT16 if options.half else FLOAT32, options.tiles)
    if options.traffic:
        print_traffic()


if __name__ == "__main__":
    main()
