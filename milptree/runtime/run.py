"""A run: the time, the listener, the seed and the threads that every step of one job shares."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from milptree.core.result import Listener, Progress, no_listener
from milptree.runtime.deadline import Deadline


class _Limits(Protocol):
    @property
    def time_limit(self) -> float | None: ...

    @property
    def seed(self) -> int: ...


@dataclass(frozen=True)
class Run:
    """A public function or a command makes one from its options, and hands it down."""

    deadline: Deadline = field(default_factory=Deadline)
    progress: Listener = no_listener
    seed: int = 0
    threads: int | None = None  # None leaves the choice to the back end
    # How many searches of one size to expect in this process, to weigh against loading the kernels.
    # Programs often fit in loops, while a command ends after its job.
    n_searches: int = 100

    @classmethod
    def of(cls, options: _Limits, progress: Listener | None = None) -> "Run":
        """Start a run now, under the options' time limit, seed and any threads."""
        threads = getattr(options, "threads", None)
        return cls(Deadline(options.time_limit), progress or no_listener, options.seed, threads)

    def share(self, fraction: float) -> "Run":
        """Return the run of one step, which may take this fraction of the remaining time."""
        return replace(self, deadline=self.deadline.share(fraction))

    def within(self, seconds: float) -> "Run":
        """Return the run of one step, which may take so many of the remaining seconds."""
        return replace(self, deadline=Deadline(min(seconds, self.deadline.remaining)))

    def with_searches(self, factor: int) -> "Run":
        """Return the run of a step that makes so many searches of one size."""
        return replace(self, n_searches=self.n_searches * max(1, factor))

    def reporting_to(self, progress: Listener = no_listener) -> "Run":
        """Return the same run with another listener, by default none."""
        return replace(self, progress=progress)

    def report(self, phase: str, done: float | None = None) -> None:
        """Tell the listener of a step that has no tree or bound to show."""
        self.progress(Progress(self.deadline.elapsed, phase, done=done))
