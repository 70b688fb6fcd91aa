"""What the language models share: the text, the baseline, and the report."""

import argparse
import math
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

_FEWEST = 10_000


class Text:
    """Characters as numbers. The last tenth is held out."""

    def __init__(self, text):
        alphabet, codes = np.unique(np.frombuffer(text.encode("utf-32-le"), "<u4"), return_inverse=True)
        self.alphabet = [chr(each) for each in alphabet]
        self.training, self.held_out = np.split(codes, [len(codes) * 9 // 10])

    def bigram_loss(self):
        """The held-out cross-entropy of counted pairs, at the smoothing that suits it best."""
        counts = np.zeros((len(self.alphabet),) * 2)
        np.add.at(counts, (self.training[:-1], self.training[1:]), 1)
        tables = (
            (counts + extra) / (counts + extra).sum(1, keepdims=True) for extra in np.logspace(-3, 0, 7)
        )
        return min(-np.log(table[self.held_out[:-1], self.held_out[1:]]).mean() for table in tables)

    def report(self, name, loss, next_scores):
        """`next_scores` takes the characters so far, and gives a score for each that may follow."""
        written, random = list(self.training[:1]), np.random.default_rng(0)
        for _ in range(200):
            scores = next_scores(np.array(written))
            written.append(np.argmax(scores + 0.7 * random.gumbel(size=len(scores))))
        print("sample:", repr("".join(self.alphabet[code] for code in written)))
        model, bigram = loss / math.log(2), self.bigram_loss() / math.log(2)
        print(f"held-out bits per character: {name} {model:.3f}, bigram {bigram:.3f}")


def read_text(parser, path):
    if path:
        text = path.read_text(encoding="utf-8")
    else:  # topics quote each other, which would put training text into the held-out part
        paragraphs = (" ".join(each.split()) for topic in topics.values() for each in topic.split("\n\n"))
        text = "\n".join(dict.fromkeys(paragraphs))
    if len(text) < _FEWEST:
        parser.error(f"the text has {len(text):,} characters, and needs {_FEWEST:,}")
    return text


def parse(description):
    """The Text and the number of steps, from the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--text", type=Path, help="a UTF-8 file (default: Python's help texts)")
    parser.add_argument("--steps", type=int, default=1500)
    options = parser.parse_args()
    return Text(read_text(parser, options.text)), options.steps
