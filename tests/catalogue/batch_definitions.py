"""The per-batch metrics. Each function gives one batch's numerator and denominator."""

import numpy as np
from metric_rows import pair_signs, share_places
from metric_table import metric
from window_definitions import auc

SESSIONS = {"per_batch": ("no sessions",)}
# Which rows make up a batch, given `session_ids`, is the oracle's matter.
IDS = ("session_ids=per_batch", "session=page:session_ids=global")
TOP_K = ("k=1", "k=3:session=page:session_ids=global", "k=2:rank_labels=true:session_ids=per_batch")


def rankable_sessions(r, session):
    return [s for s in r.split(session) if s.has_both_classes and (s.score != s.score[0]).any()]


@metric("bs", "", *IDS, **SESSIONS)
def gauc(r, session="session_id", session_ids="consecutive"):
    sessions = rankable_sessions(r, session)
    return sum(map(auc, sessions)), len(sessions)


@metric("bs", "", *IDS, empty=(), per_batch=())
def gauc_num_samples(r, session="session_id", session_ids="consecutive"):
    return len(rankable_sessions(r, session)), 0


@metric(
    "bsr",
    "",
    "k=3:exponential_gain=true:session=page:session_ids=global",
    "decreasing=true:remove_single_length_sessions=true:session_ids=per_batch",
    "scale_by_weights=true:k=2:session=page",
    "negative=true:session_ids=global",
    "negative=true:scale_by_weights=true:exponential_gain=true:session_ids=per_batch",
    "bounded=false:decreasing=true:session_ids=per_batch",
    "bounded=false:exponential_gain=true:session=page",
    sees=lambda r, bounded, **_: r.graded if bounded else r.counted,
    **SESSIONS,
)
def ndcg(
    r,
    session="session_id",
    session_ids="consecutive",
    k=-1,
    exponential_gain=False,
    decreasing=False,
    bounded=True,
    remove_single_length_sessions=False,
    scale_by_weights=False,
    negative=False,
):
    def value(s):
        p, y = (1 - s.score, 1 - s.y) if negative else (s.score, s.y)
        p, y = (s.w * p, s.w * y) if scale_by_weights else (p, y)
        y = np.maximum(y, 0) if bounded else y
        scale = y.max() if bounded else 0  # It cancels.
        gain = 2 ** (y - scale) * -np.expm1(-y * np.log(2)) if exponential_gain else y
        rank = np.arange(1, len(s) + 1)
        discount = ((rank <= k) | (k == -1)) / np.log2(rank + 1)
        ideal = np.sort(gain)[::-1] @ discount
        share = gain @ share_places(p, discount) / ideal if ideal else 0
        return (1 - share if decreasing else share) * weight(s)

    def weight(s):
        return 1 if scale_by_weights else s.w.max()

    sessions = [s for s in r.split(session) if len(s) > 1 or not remove_single_length_sessions]
    return sum(map(value, sessions)), sum(map(weight, sessions)) if bounded else len(sessions)


def top_k(r, session, k, rank_labels):
    """The sums of w·y·s, w·y and w·s."""
    sums = np.zeros(3)
    for s in r.split(session):
        y = (s.y > s.y[:, None]).sum(axis=1) < k if rank_labels else s.y
        selected = share_places(s.score, np.arange(len(s)) < k)
        sums += s.w @ (y * selected), s.w @ y, s.w @ selected
    return sums


@metric("bsr", *TOP_K, per_batch=("no positives",), empty=("no weight", "no sessions"))
def recall_session_level(r, k, session="session_id", session_ids="consecutive", rank_labels=False):
    return top_k(r, session, k, rank_labels)[[0, 1]]


@metric("bsr", *TOP_K, **SESSIONS)
def precision_session_level(r, k, session="session_id", session_ids="consecutive", rank_labels=False):
    return top_k(r, session, k, rank_labels)[[0, 2]]


@metric("bsr", per_batch=("no pairs",))
def xauc(r):
    pairs = np.triu(np.ones((len(r), len(r)), bool), 1)
    return r.w @ (pairs & (pair_signs(r.score) == pair_signs(r.y))) @ r.w, r.w @ pairs @ r.w


BATCH_MEANS = {"per_batch": ("no weight",), "latest_batch_is_lifetime": True}


@metric("bsr", sees=lambda r: r[np.isfinite(r.y)], **BATCH_MEANS)
def scalar(r):
    return r.y.mean(), 1


@metric("bsrcl", "input=price", "input=segment", sees=lambda r, input: r[np.isfinite(r.inputs[input])], **BATCH_MEANS)
def output(r, input):
    return r.inputs[input].astype(float).mean(), 1
