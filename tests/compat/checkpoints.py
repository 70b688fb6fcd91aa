"""Writing a checkpoint as the original PuzzleLib lays it out."""

import json

import h5py


def layer(kind, **scheme):
    return {"classname": kind, "scheme": scheme}


def container(kind, **modules):
    return layer(kind, name=None) | {"modules": modules, "graph": list(modules)}


def write(path, variables, blueprint=None, root="net", statistics=None):
    """`variables` by dotted name. One array under two names is a shared variable."""
    with h5py.File(path, "w") as file:
        params, links, numbers = file.create_group("params"), file.create_group("links"), {}
        file.create_group(f"attrs.{root}")
        for name, array in variables.items():
            if id(array) not in numbers:
                numbers[id(array)] = len(numbers)
                params.create_dataset(str(numbers[id(array)]), data=array, compression="gzip")
            links[f"{root}.{name}"] = numbers[id(array)]
        for name, array in (statistics or {}).items():
            file.require_group("attrs")[f"{root}.{name}"] = array
        if blueprint:
            file["blueprint"] = json.dumps(blueprint, sort_keys=True)
    return path
