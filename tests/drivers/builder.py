"""Builds the pickled Kernels of its input, and prints a line of JSON for each: its scratch, or the error.

It is a process of its own, since it runs on another driver, whose compiler may abort.
"""

import json
import pickle
import sys

import pyopencl as cl

from puzzlelib.errors import BuildError
from puzzlelib.opencl import devices
from puzzlelib.opencl.programs import Programs

(device,) = [each for each in devices.all_devices() if each.platform.name == "rusticl"]
programs = Programs(cl.Context([device]), device)
programs.uses_disk = False
for kernel in pickle.load(sys.stdin.buffer):
    try:
        built = programs.kernel(kernel)
        outcome = built.get_work_group_info(cl.kernel_work_group_info.PRIVATE_MEM_SIZE, device)
    except BuildError as error:
        outcome = str(error)
    print(json.dumps(outcome), flush=True)
