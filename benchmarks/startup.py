"""Seconds from starting Python to the end of a net's first step, and the pool's use over later steps.

python -m benchmarks.startup
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time

import puzzlelib

FIRST_STEP = """
import sys
import numpy as np
import puzzlelib as pz
net = getattr(pz.models, sys.argv[1])()
shape = (128, 1, 28, 28) if sys.argv[1] == "cnn" else (16, 3, 224, 224)
trainer = pz.Trainer(net, pz.costs.CrossEntropyLoss(), pz.optim.SGD(net.parameters(), lr=0.01, momentum=0.9))
x, labels = np.random.default_rng(0).standard_normal(shape, np.float32), np.arange(shape[0]) % 10
for step in range(1, 21):
    float(trainer.step(x, labels))
    if step in (1, 2, 3, 20):
        print(f"  after step {step}: {pz.default_driver().pool}", flush=True)
"""


def time_starts(net):
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            name: f"{folder}/{name}" for name in ("PUZZLELIB_CACHE_DIR", "POCL_CACHE_DIR", "XDG_CACHE_HOME")
        }
        for name in ("cold", "warm", "warm"):
            start = time.perf_counter()
            command = [sys.executable, "-c", FIRST_STEP, net]
            with subprocess.Popen(
                command, env=os.environ | caches, stdout=subprocess.PIPE, text=True
            ) as child:
                first = child.stdout.readline()
                print(
                    f"{net}, {name}: {time.perf_counter() - start:.2f} s\n{first}{child.stdout.read()}",
                    end="",
                )
            if child.returncode:
                sys.exit(child.returncode)


if __name__ == "__main__":
    compileall.compile_dir(puzzlelib.__path__[0], quiet=1)  # as pip does for an installed package
    time_starts("cnn")
    time_starts("resnet18")
