"""Control flow. parsing.py lays the steps of a branch among the others, each with its conditions."""

from .node import Value, plain


@plain("If", also_on_host=True)
def hand_on(result: Value) -> Value:
    """The end of a branch has this step for each of its results."""
    return result
