"""The table that the *_definitions.py files fill, straight from docs/metrics.md.

One decorated function there is all that a new metric needs: the streams select it for each of its kinds, once for
each example of its arguments. Its parameters after the rows are the metric's arguments, with their defaults.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

KINDS = {
    "b": ("probability", "logit"),
    "s": ("score",),
    "r": ("regression",),
    "c": ("multiclass",),
    "l": ("multilabel",),
}
ALIASES = {
    "average": ("label_average", "prediction_average"),
    "weighted_avg": ("prediction_average",),
    "serving_ne": ("ne", "total_examples"),
    "serving_calibration": ("calibration", "total_examples"),
}
METRICS = {}


@dataclass(frozen=True)
class Metric:
    function: Callable
    kinds: set
    examples: tuple
    default_kinds: set
    scopes: tuple = ("window", "lifetime")
    # The definition in the lifetime scope, if it is another.
    lifetime: Callable | None = None
    # Which rows the function is given.
    sees: Callable = lambda r, **_: r.counted
    # The reasons for having no value if it sees no row. A sum or a count has none: it is 0.
    empty: tuple = ("no weight",)
    grouped: bool = False
    # Set if the function gives one batch's numerator and denominator: the reasons if the denominators add up to 0.
    per_batch: tuple | None = None
    latest_batch_is_lifetime: bool = False

    @property
    def arguments(self):
        _, *parameters = inspect.signature(self.function).parameters.values()
        return {each.name: None if each.default is each.empty else each.default for each in parameters}


def metric(kinds, *examples, default="", **traits):
    """Enters a function under its name. `kinds` and `default`, where it is on by default, are letters of KINDS."""

    def spell(letters):
        return {kind for letter in letters for kind in KINDS[letter]}

    def enter(function):
        METRICS[function.__name__] = Metric(function, spell(kinds), examples or ("",), spell(default), **traits)
        return function

    return enter


WINDOW = ("window",)
GROUPED = {"scopes": WINDOW, "grouped": True}
