"""One task's rows as the oracle sees them, and the sums that several definitions share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit


class Undefined(Exception):
    """A value that does not exist. Its arguments are the documented reasons that apply; the daemon may give any."""


def need(condition, *reasons):
    if not condition:
        raise Undefined(*reasons)


def attempt(function, *args, **kwargs):
    """The function's value, or the Undefined that it raises."""
    try:
        return function(*args, **kwargs)
    except Undefined as undefined:
        return undefined


def is_index(values, count):
    return (values >= 0) & (values < count) & (values == np.floor(values))


@dataclass(frozen=True)
class Rows:
    kind: str
    classes: int
    score: np.ndarray  # The prediction as it was sent.
    y: np.ndarray
    w: np.ndarray
    inputs: dict  # The grouping keys too, as "keys".

    def __len__(self):
        return len(self.y)

    def __getitem__(self, which):
        inputs = {name: column[which] for name, column in self.inputs.items()}
        return replace(self, score=self.score[which], y=self.y[which], w=self.w[which], inputs=inputs)

    def split(self, name):
        """The rows of each value of an input."""
        order = np.argsort(self.inputs[name], kind="stable")
        _, starts = np.unique(self.inputs[name][order], return_index=True)
        return [self[part] for part in np.split(order, starts)[1:]]

    @property
    def has_weight(self):
        return np.isfinite(self.w) & (self.w > 0)

    @property
    def valid_score(self):
        if self.kind == "probability":
            return (self.score >= 0) & (self.score <= 1)
        if self.kind == "score":
            return ~np.isnan(self.score)
        if self.kind == "multiclass":
            return ~np.isnan(self.score).any(axis=1)
        if self.kind == "multilabel":
            return is_index(self.score, 2**self.classes)
        return np.isfinite(self.score)

    @property
    def valid_label(self):
        if self.kind == "regression":
            return np.isfinite(self.y)
        if self.kind == "multiclass":
            return is_index(self.y, self.classes)
        if self.kind == "multilabel":
            return is_index(self.y, 2**self.classes)
        return (self.y >= 0) & (self.y <= 1)

    @property
    def counts(self):
        return self.has_weight & self.valid_score & self.valid_label

    @cached_property
    def counted(self):
        """Without the masked and the invalid rows."""
        return self[self.counts]

    @cached_property
    def graded(self):
        """The rows that count if any finite label does."""
        return self.present[self.present.has_weight & self.present.valid_score & np.isfinite(self.present.y)]

    @cached_property
    def present(self):
        """Without the masked rows and those that lack a label."""
        return self[(self.w != 0) & ~np.isnan(self.y) & ((self.y != -100) | (self.kind == "regression"))]

    def then(self, more):
        def both(name):
            return np.concatenate([getattr(self, name), getattr(more, name)])

        inputs = {name: np.concatenate([column, more.inputs[name]]) for name, column in self.inputs.items()}
        return replace(self, score=both("score"), y=both("y"), w=both("w"), inputs=inputs)

    @cached_property
    def unweighted(self):
        """The rows that would count if every weight were 1."""
        return replace(self, w=np.ones(len(self))).counted

    @property
    def p(self):
        return expit(self.score) if self.kind == "logit" else self.score

    @property
    def positive(self):
        return self.w * self.y

    @property
    def negative(self):
        return self.w * (1 - self.y)

    @property
    def has_both_classes(self):
        return self.positive.any() and self.negative.any()

    def mean(self, values):
        return self.w @ values / self.w.sum()

    def losses(self):
        """Each row's weighted loss in nats: that of its positive mass, and that of its negative mass."""
        if self.kind == "logit":
            return self.positive * np.logaddexp(0, -self.score), self.negative * np.logaddexp(0, self.score)
        p = np.clip(self.score, 1e-12, 1 - 1e-12)
        return -self.positive * np.log(p), -self.negative * np.log(1 - p)

    def base_losses(self):
        """Each row's weighted loss if it were given the base rate."""
        need(self.has_both_classes, "one class")
        return -self.positive * np.log(self.mean(self.y)) - self.negative * np.log(self.mean(1 - self.y))


def mass_from(scores, mass, thresholds):
    """For each threshold, the mass of the rows that score at least that."""
    order = np.argsort(-scores)
    return np.append(0, np.cumsum(mass[order]))[np.searchsorted(-scores[order], -thresholds, side="right")]


def share_above(scores, mass):
    """For each row, the share of the mass that scores higher, ties counting half."""
    at_least, at_most = mass_from(scores, mass, scores), mass_from(-scores, mass, -scores)
    return (at_least + mass.sum() - at_most) / 2 / mass.sum()


def share_places(scores, worth):
    """What each row gets if the i-th best gets `worth[i]`, and tied rows share."""
    descending = np.sort(-scores)
    first, end = (np.searchsorted(descending, -scores, side=side) for side in ("left", "right"))
    total = np.append(0, np.cumsum(worth))
    return (total[end] - total[first]) / (end - first)


def pair_signs(values):
    """-1, 0 or 1 for each ordered pair of rows."""
    return (values[:, None] > values).astype(np.int8) - (values[:, None] < values)
