"""Asks the daemon for the place that the trainer claims."""

import time
from typing import Any

import grpc

from recmeter._errors import RecmeterError
from recmeter._messages import Claim, Resume
from recmeter._ring import Place, Ring
from recmeter._sender.backlog import Backlog
from recmeter._sender.link import Link
from recmeter._wire import convert, fields, service
from recmeter._wire.schema import Message, pb

OPEN_TIMEOUT_SECONDS = 60.0


def membership_of(claim: Claim, attempt: int) -> Message:
    return pb.Membership(**fields.named(claim.membership, "rank world_size launch_id"), attempt=attempt)


def wanted_place(claim: Claim) -> Place:
    return Place.TRAINING if claim.trains else Place.EVALUATING


async def take_place(claim: Claim, link: Link, ring: Ring, backlog: Backlog) -> None:
    """The first place of a start, or the same one for training."""
    purpose = "PURPOSE_TRAIN" if claim.trains else "PURPOSE_EVALUATE"
    started = await _start(claim, link, ring, purpose=purpose, run_id=ring.run_id if backlog.state.place else "")
    backlog.note_place(wanted_place(claim), started.run_id, started.attempt, 0)


async def continue_run(claim: Claim, resume: Resume, link: Link, ring: Ring, backlog: Backlog) -> None:
    """Raises `RecmeterError` if the run that `resume` means is not there to be continued."""

    async def start(**origin: Any) -> None:
        try:
            started = await _start(claim, link, ring, purpose="PURPOSE_RESUME", origin=origin)
        except grpc.RpcError as error:
            if error.code().name not in ("NOT_FOUND", "FAILED_PRECONDITION"):
                raise
            raise RecmeterError(service.describe_failure(link.settings.server, error), error.code().name) from None
        backlog.note_place(Place.TRAINING, started.run_id, started.attempt, started.origin_attempt)

    if (token := resume.token) is None:
        return await start()
    try:
        await (
            start(writer_id=token.writer_id) if token.writer_id else start(run_id=token.run_id, attempt=token.attempt)
        )
    except RecmeterError:
        if resume.own_run_id:
            await start(run_id=resume.own_run_id)
        raise


async def _start(claim: Claim, link: Link, ring: Ring, **request: Any) -> Message:
    if (process_start := claim.membership.process_start) is not None:
        request["process_age"] = convert.to_duration(time.monotonic() - process_start)
    return await link.call(
        "StartRun",
        OPEN_TIMEOUT_SECONDS,
        config=convert.to_config(link.settings.config),
        writer_id=ring.writer_id,
        membership=membership_of(claim, attempt=0),
        **request,
    )
