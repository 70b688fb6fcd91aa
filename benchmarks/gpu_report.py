"""What the GPU schedule needs on AMD chips, and the memory traffic that it causes. It needs no GPU.

python -m benchmarks.gpu_report [CHIP...] [--tiles] [--traffic]
"""

import argparse

from benchmarks import amd, simulation, traffic
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run
from puzzlelib.checks.record import LARGE
from puzzlelib.checks.tiles import OneTile
from puzzlelib.kernels.gemm.tiles import TILES
from puzzlelib.opencl.dtypes import FLOAT32

PRODUCTS = "matmul", "conv", "conv_backward_data", "conv_backward_weights"


def product_resources(name, chip, tile, dtype=FLOAT32):
    check, target = all_checks()[name], amd.target_for(chip)
    launches = dry_run(check, check.scaled(LARGE), dtype, target, OneTile(tile))
    kernel = next(launch.kernel for launch in launches if launch.kernel.function == "gemm")
    return amd.resources(kernel.source, chip)["gemm"]


def print_resources(chips, tiles):
    print("| Kernel | Tile | Chip | VGPRs | Scratch | Local memory | Waves per SIMD | FMA share |")
    print("|---" * 8 + "|")
    for name in PRODUCTS:
        for tile in tiles:
            for chip in chips:
                vgprs, scratch, local, waves, share, *_ = product_resources(name, chip, tile)
                cells = (
                    name,
                    f"{tile.m}×{tile.n}",
                    chip,
                    vgprs,
                    scratch,
                    local,
                    waves,
                    f"{share:.0%}",
                )
                print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_traffic():
    print(f"\nThe largest tile does {simulation.largest_tile_intensity():.1f} FLOP for each byte loaded.\n")
    print("| Kernel | Bytes moved over bytes needed |\n|---|---|")
    for name, counted in traffic.measure(traffic.MEMORY_BOUND).items():
        print(f"| {name} | {counted.ratio:.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", nargs="*", metavar="CHIP", help=f"default: {' '.join(amd.FAMILIES)}")
    parser.add_argument("--tiles", action="store_true", help="every tile, not only the largest")
    parser.add_argument("--traffic", action="store_true", help="also count memory traffic in Oclgrind")
    options = parser.parse_args()
    if unknown := set(options.chips) - set(amd.FAMILIES):
        parser.error(f"unknown chip {unknown.pop()}")
    print_resources(options.chips or amd.FAMILIES, TILES if options.tiles else TILES[:1])
    if options.traffic:
        print_traffic()


if __name__ == "__main__":
    main()
