"""Telling the user what a reader left out or guessed."""

import warnings


def tell(text: str) -> None:
    warnings.warn(text, stacklevel=2)
