"""This rank's part in a start of its job. It claims a place only once it has a use for one, since that use decides
whether the start takes the run's name, and since the process group may come after the `Run`.
"""

import dataclasses
import threading

from recmeter._launch import Launch, Membership
from recmeter._messages import Claim, Resume, Settings
from recmeter._private_daemon import PrivateDaemon
from recmeter._ring import RewindState, Ring
from recmeter._supervisor import Supervisor
from recmeter._writer import Writer


class Start:
    def __init__(self, launch: Launch, ring: Ring, writer: Writer, supervisor: Supervisor, resume: bool) -> None:
        """The supervisor's settings have no server if the daemon is to be a private one."""
        self.is_private = not supervisor.settings.server
        self.began = ring.produced.read()
        """The trainer's state when its attempt began."""
        self.lock = threading.RLock()
        """Not the writer's, which an update holds while it waits for room or while a signal handler saves the job."""
        self._launch = launch
        self._ring = ring
        self._writer = writer
        self._supervisor = supervisor
        self._resume = resume
        self._daemon: PrivateDaemon | None = None
        self._daemon_is_shared = False
        writer.before_training = self.train

    @property
    def membership(self) -> Membership:
        return self._launch.peek()

    @property
    def claim(self) -> Claim | None:
        return self._supervisor.settings.claim

    def open(self) -> None:
        """Starts the sender, unless its daemon depends on ranks that may not know each other yet."""
        if not self.is_private or self.membership.world_size == 1:
            self._supervisor.start(self._settings_for(self.membership), new_attempt=True)
        else:
            self.membership.require_one_host()

    def check(self) -> None:
        """Raises ValueError if it has come to light that the ranks do not share the run."""
        self._launch.check(self.is_private)

    def join(self) -> None:
        """Takes a place that disturbs nobody, unless the rank has one."""
        with self.lock:
            if self.claim is None:
                self._make(Claim(self._launch.settle()))

    def join_peers(self) -> None:
        """The same if there are other ranks, which would wait for this one."""
        if self.membership.world_size > 1:
            self.join()

    def train(self) -> None:
        with self.lock:
            claim = self.claim or Claim(self._launch.settle())
            if self._resume and not claim.trains and claim.resume is None:
                self._make(dataclasses.replace(claim, trains=True, resume=Resume()), renew=self.claim is not None)
            elif not claim.trains:
                self._make(dataclasses.replace(claim, trains=True))
            self._writer.before_training = None

    def go_back(self, resume: Resume | None, step: int, renew: bool) -> None:
        """Continues from a step of a run, or begins anew. The caller keeps updates out."""
        with self.lock:
            membership = self._launch.settle()
            self._resume = False
            self._supervisor.stop()
            self._ring.produced.write(self._ring.produced.read()._replace(step=step, step_updates=0))
            self._ring.clear_checkpoints()
            self._make(Claim(membership, resume=resume, stale_through=self.began.sequence), renew)
            self._writer.before_training = self.train
            if resume is None:
                self.train()

    def stop(self) -> None:
        self._supervisor.stop()
        if self._daemon is not None:
            self._daemon.stop()

    def _make(self, claim: Claim, renew: bool = False) -> None:
        """With `renew`, it is the claim of a writer that the daemon does not know yet."""
        ring, supervisor = self._ring, self._supervisor
        settings = self._settings_for(claim.membership)
        if supervisor.is_running and not renew and settings.server == supervisor.settings.server:
            supervisor.amend(claim)
            return
        supervisor.stop()  # Until the next sender starts, this process alone has the ring.
        ring.consumed.write(ring.consumed.read()._replace(rewind=RewindState.PENDING))
        if renew:
            ring.become_new_writer()
            self.began = ring.produced.read()
            self._writer.forget_evaluations()
            claim = dataclasses.replace(claim, stale_through=self.began.sequence)
        supervisor.start(dataclasses.replace(settings, claim=claim), new_attempt=renew)

    def _settings_for(self, membership: Membership) -> Settings:
        shared = membership.world_size > 1
        if self.is_private and (self._daemon is None or shared != self._daemon_is_shared):
            daemon = PrivateDaemon(membership)
            self.stop()
            self._daemon, self._daemon_is_shared = daemon, shared
        settings = self._supervisor.settings
        return settings if self._daemon is None else dataclasses.replace(settings, server=self._daemon.address)
