"""Takes the run back to the token that the trainer has loaded, before any later batch is sent."""

import time

import grpc

from recmeter._errors import RecmeterError
from recmeter._messages import Reply, Resume
from recmeter._results import Rewind
from recmeter._sender.link import Link
from recmeter._token import Token
from recmeter._wire import fields, service
from recmeter._wire.schema import Message, pb

# These are about the connection or the attempt. Any other failure is the daemon's verdict on the checkpoint.
_NO_VERDICT = {"UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "ABORTED", "UNAUTHENTICATED"}


def refusal(resume: Resume, error: RecmeterError, link: Link) -> Reply:
    """Returns the outcome of a resume that failed, and logs it unless the trainer is waiting to raise it."""
    if resume.token is None:
        if error.code != "NOT_FOUND":  # Which is what the first start of a job gets.
            link.warn_once("not resumed", f"this start begins empty, since it cannot resume: {error}")
    elif time.monotonic() >= resume.deadline:
        link.warn_once(f"not rewound {resume.token}", f"the run was not rewound to step {resume.token.step}: {error}")
    return Reply(error=str(error), code=error.code)


async def rewind(resume: Resume, token: Token, attempt: int, joined: Message, link: Link) -> Reply:
    """Returns the outcome, or raises `grpc.RpcError` if there is none yet. `attempt` is the token's, if it is known."""
    try:
        result = await _call(token, attempt, joined, link)
    except RecmeterError as error:
        return refusal(resume, error, link)
    gaps = []
    if result.window_lost:
        gaps.append("it is too old to have its window kept: the lifetime values are back, and the window begins empty")
    if result.missing_rows:
        gaps.append(f"{result.missing_rows} of rank {token.rank}'s rows from before it never arrived or were refused")
    if result.short_ranks:
        gaps.append(f"the batches of ranks {list(result.short_ranks)} end before it")
    if gaps:
        link.warn_once(f"gaps {token}", f"resumed from the checkpoint at step {token.step}, but {', and '.join(gaps)}")
    return Reply(rewind=result)


async def _call(token: Token, attempt: int, joined: Message, link: Link) -> Rewind:
    if not joined.stored:
        raise RecmeterError("recmeterd keeps no checkpoints, since it runs without --data-dir", "FAILED_PRECONDITION")
    if not token.writer_id and token.run_id not in ("", joined.run_id):
        raise RecmeterError("the run that the token belongs to is lost", "NOT_FOUND")
    try:
        attempt = attempt or await _find_attempt(token, joined, link)
        response = await link.call(
            "RewindRun",
            None,
            attempt=joined.attempt,
            run_id=joined.run_id,
            checkpoint=pb.Checkpoint(attempt=attempt, step=token.step),
            rank=token.rank,
            submitted_rows=token.submitted_rows,
        )
    except grpc.RpcError as error:
        if error.code().name in _NO_VERDICT:
            raise
        raise RecmeterError(service.describe_failure(link.settings.server, error), error.code().name) from None
    return Rewind(
        step=token.step,
        short_ranks=tuple(response.short_ranks),
        **fields.named(response, "rows missing_rows window_lost"),
    )


async def _find_attempt(token: Token, joined: Message, link: Link) -> int:
    """A token of release 0.1.0 from before the daemon's first answer means the newest checkpoint of its step."""
    run = (await link.call("DescribeRun", None)).run
    attempts: set[int] = {one.attempt for one in (*run.checkpoints, *run.older_checkpoints) if one.step == token.step}
    if older := attempts - {joined.attempt}:
        return max(older)
    raise RecmeterError(
        f"recmeterd has no checkpoint at step {token.step}: it has expired, or never arrived", "FAILED_PRECONDITION"
    )
