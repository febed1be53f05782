"""Where a sweep trains."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Placement:
    """By default, a private Ray on all of this machine's cores."""

    address: str | None = None  # host:port of a cluster's head, or the URL of its Jobs API
    workers: int | None = None  # the most cores to train on at once
    ray: bool = True  # False runs the same tasks in this process
    keep_warm: bool = False  # keep a private Ray for this process's next sweep

    @property
    def is_job(self) -> bool:
        """Whether the whole sweep goes to a cluster through the Jobs API."""
        return self.ray and (self.address or "").startswith(("http://", "https://"))
