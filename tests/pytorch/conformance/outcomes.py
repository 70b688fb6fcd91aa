"""The expected outcome of each entry, which outcomes.tsv keeps, and the manual's page about them."""

import csv
import re
from collections import Counter, defaultdict
from pathlib import Path

FILE = Path(__file__).with_name("outcomes.tsv")
PAGE = Path(__file__).parents[3] / "docs" / "pytorch-operators.md"

# The variants, with the most samples of an entry. Each new type and layout builds kernels of its own.
SAMPLES = {"float32": None, "errors": None, "extremes": None, "strided": 4}
SAMPLES |= dict.fromkeys(("bfloat16", "float16", "int64", "int32", "uint8", "bool"), 4)

_FROM_BEST = "device", "cpu", "none", "refused", "wrong"


def read():
    """By entry and variant. A cell has the outcome, the number of samples, and perhaps a reason."""
    found = {}
    for row in csv.DictReader(FILE.read_text().splitlines(), delimiter="\t"):
        for variant in SAMPLES:
            if row.get(variant):
                outcome, samples, *reason = row[variant].split(" ", 2)
                found[row["entry"], variant] = {
                    "outcome": outcome,
                    "samples": int(samples),
                    "reason": "".join(reason),
                }
    return found


def write(outcomes):
    rows = defaultdict(dict)
    for (name, variant), each in outcomes.items():
        if each["outcome"] != "none" or variant == "float32":
            rows[name][variant] = f"{each['outcome']} {each['samples']} {each.get('reason', '')}".strip()
    lines = [
        ["entry", *SAMPLES],
        *([name, *(rows[name].get(each, "") for each in SAMPLES)] for name in sorted(rows)),
    ]
    FILE.write_text("".join("\t".join(line).rstrip("\t") + "\n" for line in lines))
    PAGE.write_text(page(read()))


def agree(found, expected):
    expected = expected or {"outcome": "none"}
    is_counted = found["outcome"] == "computes"
    return found["outcome"] == expected["outcome"] and (
        not is_counted or found["reason"] == expected["reason"]
    )


def is_no_worse(found, expected):
    """Fewer samples may miss the one that needs the CPU, or be all such that the CPU refuses."""
    return found["outcome"] == "none" or _FROM_BEST.index(found["outcome"]) <= _FROM_BEST.index(
        expected["outcome"]
    )


def is_module(name):
    return bool(re.match(r"nn\.[A-Z]", name))


def _counts(outcomes, of_modules):
    for variant in SAMPLES:
        found = [
            each for (name, own), each in outcomes.items() if own == variant and is_module(name) == of_modules
        ]
        if found and variant != "errors":
            counts, total = Counter(each["outcome"] for each in found), len(found)
            shares = [f"{counts[each]} ({counts[each] / total:.1%})" for each in ("device", "cpu")]
            failures = counts["refused"] + counts["none"], counts["wrong"]
            samples = sum(each["samples"] for each in found)
            yield _row(
                "module_db" if of_modules else "op_db", variant, total, *shares, *failures, f"{samples:,}"
            )


def _row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def _names(names):
    return ", ".join(f"`{name.replace('nn.functional.', 'F.')}`" for name in names)


def _elsewhere(outcomes):
    """Entries that lack the same operators share a row, and so do those that lack only their namesake."""
    groups = defaultdict(list)
    for (name, variant), each in outcomes.items():
        if variant == "float32" and each["outcome"] == "cpu":
            is_namesake = each["reason"].removeprefix("_") in name.replace(".", "_")
            groups["The operator of that name" if is_namesake else _names(each["reason"].split())].append(
                name
            )
    return [_row(_names(names), reason) for reason, names in groups.items()]


def _in_other_variants(outcomes):
    groups = defaultdict(list)
    for (name, variant), each in outcomes.items():
        if variant not in ("float32", "errors") and each["outcome"] != "device":
            groups[name, each["outcome"]].append(variant)
    rows = defaultdict(list)
    for (name, outcome), variants in groups.items():
        rows[", ".join(variants), {"cpu": "On the CPU"}.get(outcome, outcome.capitalize())].append(name)
    return [_row(_names(names), *key) for key, names in sorted(rows.items())]


def _failures(outcomes):
    groups = defaultdict(list)
    for (name, variant), each in outcomes.items():
        if variant == "float32" and each["outcome"] not in ("device", "cpu"):
            groups[each["reason"] or "For CUDA only: the CPU refuses it too"].append(name)
    return [_row(_names(names), reason) for reason, names in groups.items()]


def page(outcomes):
    errors = {name: each for (name, variant), each in outcomes.items() if variant == "errors"}
    missed = {
        name: int(each["reason"].split()[0]) for name, each in errors.items() if each["outcome"] != "raises"
    }
    bad_calls = sum(each["samples"] for each in errors.values())
    return (
        Path(__file__)
        .with_name("page.md")
        .read_text()
        .format(
            counts="\n".join([*_counts(outcomes, False), *_counts(outcomes, True)]),
            elsewhere="\n".join(_elsewhere(outcomes)),
            failures="\n".join(_failures(outcomes)),
            variants="\n".join(_in_other_variants(outcomes)),
            bad_calls=bad_calls,
            raised=bad_calls - sum(missed.values()),
            missed=_names(missed),
        )
    )
