"""Serves the trainer's requests. Each waits for the rank's own batches first, and ends by its deadline."""

import asyncio
import contextlib
import dataclasses
import time

import grpc

from recmeter._messages import AwaitRewind, Claim, Close, Compute, FinishEvaluation, Reply, Request, Reset
from recmeter._results import Snapshot
from recmeter._ring import Place
from recmeter._sender.link import Link
from recmeter._sender.session import poll_until
from recmeter._sender.stream import Stream, first_of
from recmeter._wire import convert, service
from recmeter._wire.schema import pb

# After these the stream reconnects or gives up, which decides the request's fate.
_RETRIED = {"UNAVAILABLE", "NOT_FOUND", "CANCELLED", "ABORTED"}
_ABSENCE_SECONDS = 5.0


async def serve(request: Request, link: Link, stream: Stream) -> Reply:
    if isinstance(request, AwaitRewind):
        return await _await_rewind(request, link, stream)
    stream.backlog.flush_through = max(stream.backlog.flush_through, request.produced.sequence)
    if isinstance(request, Close):
        return await _close(request, link, stream)

    async def give_up() -> Reply:
        await asyncio.sleep(0.1)  # A daemon that is back needs no longer to show it.
        while not stream.is_long_gone:
            await asyncio.sleep(0.1)
        return _no_answer(link, stream)

    link.waiting_requests += 1
    try:
        reply: Reply = await first_of(_ask(request, link, stream), give_up(), _warn_of_absent_ranks(link, stream))
    finally:
        link.waiting_requests -= 1
    return reply


async def _ask(request: Request, link: Link, stream: Stream) -> Reply:
    def is_ready() -> bool:
        claim = link.settings.claim
        if claim is None:
            return stream.is_open
        return stream.session is not None and (stream.backlog.state.place == Place.TRAINING or not claim.trains)

    def is_delivered() -> bool:
        return is_ready() and (stream.session is None or stream.session.has_delivered(request.produced))

    while True:
        await poll_until(lambda: is_delivered() or stream.is_shut_out or time.monotonic() >= request.deadline)
        if not is_ready():
            return _no_answer(link, stream)
        claim = link.settings.claim
        try:
            if isinstance(request, Compute) and not link.settings.has_own_values:
                return await _read_name(request, link, stream)
            assert claim is not None
            if isinstance(request, Compute):
                return Reply(await _compute(request, claim, link, stream, is_delivered()))
            if isinstance(request, Reset):
                return await _reset(request, claim, link, stream, is_delivered())
            assert isinstance(request, FinishEvaluation)
            return Reply(await _finish_evaluation(request, claim, link, stream))
        except grpc.RpcError as error:
            if error.code().name not in _RETRIED or time.monotonic() >= request.deadline:
                return Reply(error=service.describe_failure(link.settings.server, error), code=error.code().name)
        await asyncio.sleep(0.1)


def _seconds_left(request: Request) -> float:
    return max(request.deadline - time.monotonic(), 0)


async def _warn_of_absent_ranks(link: Link, stream: Stream) -> None:
    """A job in which one rank alone reports would otherwise seem to hang."""
    await asyncio.sleep(_ABSENCE_SECONDS)
    if (claim := link.settings.claim) and stream.session and (world_size := claim.membership.world_size) > 1:
        with contextlib.suppress(grpc.RpcError):
            any_age = convert.to_duration(3600)
            seen = (await link.call("GetSnapshot", None, run_id=stream.ring.run_id, max_age=any_age)).snapshot
            if absent := sorted(set(range(world_size)) - {rank.rank for rank in seen.ranks}):
                link.warn_once(
                    "absent",
                    f"still waiting for ranks {absent}, which have not used this run. If only this process reports "
                    "metrics, pass world_size=1",
                )
    await asyncio.Future()


async def _read_name(request: Compute, link: Link, stream: Stream) -> Reply:
    """Has no snapshot, and no error, if the run that has the name is of another configuration."""
    fits = await stream.open()
    metrics = request.metrics if fits else ()
    response = await link.call("GetSnapshot", _seconds_left(request) + request.grace, metrics=metrics)
    if not fits:
        return Reply()
    snapshot = convert.from_snapshot(response.snapshot)
    if not request.metrics:
        link.publish(snapshot, own=False)
    return Reply(snapshot)


async def _compute(request: Compute, claim: Claim, link: Link, stream: Stream, delivered: bool) -> Snapshot:
    produced, rank, wait = request.produced, claim.membership.rank, _seconds_left(request)
    step_wait = pb.StepWait(
        step=produced.step,
        attempt=stream.backlog.state.attempt,
        timeout=convert.to_duration(wait),
        updates=produced.step_updates,
        rank=rank if delivered else None,
        reads=request.reads,
    )
    response = await link.call(
        "GetSnapshot",
        wait + request.grace,
        run_id=stream.ring.run_id,
        metrics=request.metrics,
        wait=step_wait if produced.has_step else None,
    )
    snapshot = convert.from_snapshot(response.snapshot)
    if not request.metrics and not snapshot.missing_ranks:
        link.publish(snapshot, own=True)
    if delivered:
        return snapshot
    return dataclasses.replace(snapshot, incomplete=True, missing_ranks=tuple(sorted({*snapshot.missing_ranks, rank})))


async def _reset(request: Reset, claim: Claim, link: Link, stream: Stream, delivered: bool) -> Reply:
    before = await _compute(
        Compute(request.produced, request.deadline, request.grace, ()), claim, link, stream, delivered
    )
    if before.missing_ranks:
        return Reply(error=f"ranks {list(before.missing_ranks)} have not reached step {request.produced.step}")
    run_id = stream.ring.run_id
    await link.call("ResetRun", _seconds_left(request) + request.grace / 2, run_id=run_id)
    with contextlib.suppress(grpc.RpcError):  # The watch brings the empty snapshot too, only later.
        response = await link.call("GetSnapshot", request.grace / 2, run_id=run_id)
        link.publish(convert.from_snapshot(response.snapshot), own=True)
    return Reply()


async def _finish_evaluation(request: FinishEvaluation, claim: Claim, link: Link, stream: Stream) -> Snapshot:
    wait = _seconds_left(request)
    response = await link.call(
        "FinishEvaluation",
        wait + request.grace,
        run_id=stream.ring.run_id,
        evaluation=pb.EvaluationId(attempt=stream.backlog.state.attempt, name=request.name, ordinal=request.ordinal),
        rank=claim.membership.rank,
        submitted_rows=request.submitted_rows,
        timeout=convert.to_duration(wait),
    )
    snapshot = convert.from_snapshot(response.snapshot)
    link.warn_of_invalid_rows(snapshot)
    return snapshot


async def _await_rewind(request: AwaitRewind, link: Link, stream: Stream) -> Reply:
    await poll_until(lambda: stream.rewind_reply or stream.is_shut_out or time.monotonic() >= request.deadline)
    if stream.rewind_reply is None and stream.gave_up:
        return Reply(error=stream.problem, code=stream.problem_code)
    return stream.rewind_reply or _no_answer(link, stream)


async def _close(request: Close, link: Link, stream: Stream) -> Reply:
    def is_done() -> bool:
        if stream.is_open:
            return True
        if stream.session is None:  # A daemon that is away is worth waiting for only with something to give it.
            return stream.ring.is_empty() if stream.gave_up else bool(stream.problem and stream.backlog.is_settled())
        stream.session.closing = request.clean
        return stream.ring.is_empty() and stream.session.has_delivered(request.produced)

    await poll_until(lambda: is_done() or time.monotonic() >= request.deadline)
    return Reply() if is_done() else _no_answer(link, stream)


def _no_answer(link: Link, stream: Stream) -> Reply:
    return Reply(error=stream.problem or f"recmeterd at {link.settings.server} did not answer in time")
