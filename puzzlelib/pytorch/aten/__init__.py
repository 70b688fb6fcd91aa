"""ATen's operators on our operations, a family in each file. Each enters its own when it is imported."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
