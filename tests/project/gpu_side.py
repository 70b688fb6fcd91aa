"""A side of the GPU benchmark that fails in every way."""

import os
import time

pid = os.getpid


def noisy():
    os.write(1, b"a driver's remark\n")
    return 7


def crash():
    os._exit(3)


def hang():
    time.sleep(600)


def fail(error):
    raise error


def tidy():
    pass
