"""List the OpenCL devices and their limits."""

import argparse
import os

from ..opencl.devices import all_devices, choose_device, kind_of, name_of
from ..opencl.pool import format_bytes
from ..opencl.target import matrix_of, offered_shuffles, sub_group_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(options: argparse.Namespace) -> int:
    devices = all_devices()
    for index, device in enumerate(devices):
        facts = {
            "platform": f"{device.platform.name}, driver {device.driver_version}, {device.opencl_c_version}",
            "compute units": f"{device.max_compute_units} at {device.max_clock_frequency} MHz",
            "memory": format_bytes(device.global_mem_size),
            "largest buffer": format_bytes(device.max_mem_alloc_size),
            "work-group": f"{device.max_work_group_size} work-items",
            "local memory": format_bytes(device.local_mem_size),
            "float64": "yes" if "cl_khr_fp64" in device.extensions else "no",
            "float16": "arithmetic" if "cl_khr_fp16" in device.extensions else "storage only",
            "cache": format_bytes(device.global_mem_cache_size),
            "sub-group": f"{sub_group_of(device)} or more work-items, shuffles: {offered_shuffles(device)}",
            "matrix cores": matrix_of(device),
        }
        print(f"{index}: {name_of(device)} ({kind_of(device)})")
        print("".join(f"   {name:<15} {value}\n" for name, value in facts.items()))
    chosen = choose_device(devices, os.environ.get("PUZZLELIB_DEVICE"))
    print(f"Device {devices.index(chosen)} is used. Set PUZZLELIB_DEVICE to another's index or name.")
    return 0
