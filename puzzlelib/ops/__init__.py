"""One record for each operation, in a file or a folder for each family of kernels.

Making a record enters it into `tensor.OPERATIONS`, and every file here is imported, so there is no list.
"""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
