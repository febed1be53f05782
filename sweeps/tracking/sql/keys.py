"""Which keys an experiment already has, and the ids that its next runs get.

An id is 8 hex digits for the experiment, 16 decimal digits of microseconds, and 8 random hex
digits. Ids ascend in the order of their commits, which does two things. MLflow's indexes grow at
one end, so a run costs the same in a store of any size. And what other writers have added is
found by reading only past the last id seen, although no index covers a tag's value.

MLflow's comparison page names a run by its id's first 8 digits. So a setting's run, which no other
writer repeats, starts with its rank instead.
"""

import hashlib
import itertools
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence

from sweeps.tracking.sql.database import Connection
from sweeps.tracking.store import KEY_TAG, SETTING, Run

_IDS_PER_QUERY = 500


class KeyIndex:
    def __init__(self, experiment_id: int, identity: str) -> None:
        """`identity` tells this experiment from others that had its id, in any store."""
        self.identity = identity
        self._experiment_id = experiment_id
        self._prefix = hashlib.sha256(identity.encode()).hexdigest()[:8]
        self._ids: dict[str, tuple[str, ...]] = {}  # by key; deleted runs too, as they may return
        self._last: str | None = None

    def catch_up(self, connection: Connection) -> bool:
        """Read the keys written since the last call, and tell whether there were any."""
        sql = (
            "SELECT t.value, t.run_uuid FROM tags t CROSS JOIN runs r "
            "WHERE t.key = ? AND r.run_uuid = t.run_uuid AND r.experiment_id = ?"
        )
        values: list[object] = [KEY_TAG, self._experiment_id]
        if self._last:
            sql += " AND t.run_uuid > ? AND t.run_uuid < ?"
            values += [self._last, self._prefix + "9" * 24]
        rows = connection.query(sql, values)
        self.note(rows)
        return bool(rows)

    def note(self, keys_and_ids: Iterable[tuple[str, str]]) -> None:
        """Remember committed runs."""
        last = self._last or self._prefix + "0" * 24
        for key, run_id in keys_and_ids:
            self._ids[key] = (*self._ids.get(key, ()), run_id)
            if run_id > last and run_id.startswith(self._prefix):
                last = run_id
        self._last = last

    def stored(self, connection: Connection, keys: Iterable[str]) -> dict[str, str]:
        """Return the id of the oldest undeleted run of each key that has one."""
        key_of = {run_id: key for key in keys for run_id in self._ids.get(key, ())}
        newest_first = sorted(_undeleted(connection, list(key_of)), reverse=True)
        return {key_of[run_id]: run_id for _, run_id in newest_first}

    def number(self, runs: Iterable[Run]) -> Mapping[str, Run]:
        """Return the runs by new ids, which follow every id seen."""
        last = int(self._last[8:24]) if self._last else 0
        first = max(time.time_ns() // 1000, last + 1)
        ours = secrets.token_hex(4)  # two writers must never take, and then clear, one folder
        return {
            f"{self._start_of(run)}{microsecond:016d}{ours}": run
            for microsecond, run in enumerate(runs, first)
        }

    def _start_of(self, run: Run) -> str:
        rank = run.metrics.get("rank", 0) if run.kind == SETTING else 0
        return f"{rank:08.0f}" if 0 < rank < 1e7 else self._prefix


def _undeleted(connection: Connection, run_ids: Sequence[str]) -> list[tuple[int, str]]:
    rows = []
    for some in itertools.batched(run_ids, _IDS_PER_QUERY, strict=False):
        rows += connection.query(
            "SELECT start_time, run_uuid FROM runs WHERE lifecycle_stage = 'active' "
            f"AND run_uuid IN ({','.join('?' * len(some))})",
            some,
        )
    return rows
