"""Winograd's worst error against float64, over the output's scale: python -m benchmarks.winograd_error

The scale is the root mean square of the exact result. Images are normal numbers after a ReLU.
"""

import numpy as np

import puzzlelib as pz
from puzzlelib.checks import all_checks
from puzzlelib.checks.records.conv.passes import Layer
from puzzlelib.checks.verify import expected_results, host_arguments
from puzzlelib.opencl.dtypes import FLOAT32

LAYERS = (64, 56), (128, 28), (256, 14), (512, 7)  # of ResNet-18: channels and side
# Each with the place of the images among its arguments.
PASSES = {
    "winograd": (Layer.forward, 0),
    "winograd_backward_data": (Layer.backward_data, None),
    "winograd_backward_weights": (Layer.backward_weights, 1),
}


def worst_error(driver, name, images, channels, side):
    check, (case, place) = all_checks()[name], PASSES[name]
    layer = Layer((images, channels, side, side), (channels, channels, 3, 3), padding=1)
    host = host_arguments(case(layer), FLOAT32)
    if place is not None:
        np.maximum(host.args[place], 0, out=host.args[place])
    (exact,) = expected_results(check, host)
    result = host.map(lambda array: pz.to_device(array, driver=driver), np.ndarray).into(check.run)
    return np.abs(result.get() - exact).max() / np.sqrt(np.mean(exact**2))


def main():
    print("| Schedule | Forward | Backward-data | Backward-weights |\n|---|---|---|---|")
    for schedule in "cpu", "gpu":
        driver = pz.Driver(schedule=schedule)
        errors = [np.max([worst_error(driver, name, 16, *layer) for layer in LAYERS]) for name in PASSES]
        print(f"| {schedule} | {' | '.join(f'{error:.1e}' for error in errors)} |", flush=True)


if __name__ == "__main__":
    main()
