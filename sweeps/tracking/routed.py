"""An MLflow server that `sweep ui` runs: runs go through its bulk routes, many to a request."""

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from requests import Response

from gdbase.errors import InputError, ServiceError
from sweeps.planning.trials import Curve
from sweeps.tracking import entries, wire
from sweeps.tracking.background import side_by_side
from sweeps.tracking.public import PublicStore
from sweeps.tracking.session import CONNECT_SECONDS, Session, error_of
from sweeps.tracking.store import EXPERIMENT_TAGS, FORMAT_VERSION, Destination, Listed, Run, Stored

_STOCK = "/api/2.0/mlflow"
_NO_ROUTE = (404, 405)  # the server is of an earlier release
_UPKEEP_SECONDS = 3600  # a server that goes silent is noticed much sooner, by `Watch`


def open_routed(destination: Destination) -> RoutedStore | None:
    """Return the store, or None if the server lacks the routes. Fail soon if it is not there."""
    session = Session(destination.secret_uri)
    reply = session.send("GET", f"{wire.ROUTES}/format", CONNECT_SECONDS)
    if reply.ok and reply.text.startswith('{"gdsweep_format"'):
        theirs = session.json(reply)["gdsweep_format"]
        if theirs != FORMAT_VERSION:
            raise ServiceError(
                f"The server at {destination.uri} takes runs of format {theirs}, and this gdsweep "
                f"writes format {FORMAT_VERSION}. Install the same release on both."
            )
        return RoutedStore(destination, session)
    by_plugin = os.environ.keys() & {"MLFLOW_TRACKING_AUTH", "MLFLOW_TRACKING_AWS_SIGV4"}
    wrong_login = reply.status_code == 401 and not by_plugin  # only MLflow's client has plugins
    if wrong_login or reply.status_code >= 500 or "Invalid Host header" in reply.text:
        raise session.refusal(reply)
    return None


class RoutedStore:
    """Experiments and single files use MLflow's own routes. A sweep needs no import of MLflow."""

    fewest_runs = 128

    def __init__(self, destination: Destination, session: Session) -> None:
        self.destination = destination
        self.uri = destination.uri
        self.experiment_id: str | None = None
        self._session = session
        self._prepared = False

    def prepare(self) -> None:
        if self._experiment() is None:
            tags = [{"key": key, "value": value} for key, value in EXPERIMENT_TAGS.items()]
            content = {"name": self.destination.experiment, "tags": tags}
            reply = self._session.send("POST", f"{_STOCK}/experiments/create", json=content)
            if self._experiment() is None:  # another sweep may have been first, which is fine
                raise self._session.refusal(reply)
        if self._post_runs([]) is None:
            self._public.prepare()
            self.fewest_runs = self._public.fewest_runs
        self._prepared = True

    def write(self, runs: Sequence[Run]) -> list[str]:
        if not self._prepared:
            self.prepare()
        ids: list[str] = []
        for batch in entries.batches(runs, wire.MOST_RUNS, wire.MOST_BYTES // 2):
            ids += self._post_runs(batch) or self._public.write(batch)
        return ids

    def find(self, tags: Mapping[str, str], metrics: Sequence[str]) -> dict[str, Stored]:
        if self._experiment() is None:
            return {}
        query = {"tags": entries.fitted_values(tags, entries.TAG_LENGTH), "metrics": list(metrics)}
        return {
            key: Stored(*stored) for key, *stored in self._content(self._post("find", json=query))
        }

    def curves(self, run_ids: Sequence[str], metric: str) -> dict[str, Curve]:
        if self._experiment() is None:
            return {}
        curves = {}
        for some in itertools.batched(run_ids, wire.MOST_RUNS, strict=False):
            query = {"run_ids": some, "metric": metric}
            for run_id, steps, values in self._content(self._post("curves", json=query)):
                curves[run_id] = Curve(np.array(steps, np.int64), np.array(values, np.float64))
        return curves

    def fetch(self, run_ids: Sequence[str], path: str) -> Sequence[bytes | None]:
        return side_by_side(lambda run_id: self._fetch(run_id, path), run_ids)

    def _fetch(self, run_id: str, path: str) -> bytes | None:
        reply = self._session.send("GET", "/get-artifact", params={"run_id": run_id, "path": path})
        if reply.ok:
            return reply.content
        if reply.status_code not in (400, 403, 404):  # basic auth answers 403 for an unknown run
            raise self._session.refusal(reply)
        run = self._session.send("GET", f"{_STOCK}/runs/get", params={"run_id": run_id})
        return b"" if run.ok else None

    def discard(self, run_ids: Sequence[str]) -> None:
        self._public.discard(run_ids)

    def remove(self, run_ids: Sequence[str]) -> None:
        self._upkeep("remove", run_ids)

    def prune(self, run_ids: Sequence[str]) -> None:
        self._upkeep("prune", run_ids)

    def size(self, run_ids: Sequence[str]) -> int:
        return self._upkeep("size", run_ids) or 0

    def listing(self) -> list[Listed]:
        if self._experiment() is None:
            return []
        reply = self._post("listing")
        if reply.status_code in _NO_ROUTE:
            return self._public.listing()
        return [Listed(*run) for run in self._content(reply)]

    def experiments(self) -> list[str]:
        return self._public.experiments()

    def _upkeep(self, action: str, run_ids: Sequence[str]) -> Any:
        if self._experiment() is None:
            return None
        reply = self._post(action, seconds=_UPKEEP_SECONDS, json={"run_ids": run_ids})
        if reply.status_code in (*_NO_ROUTE, wire.OUTSIDE):
            return getattr(self._public, action)(run_ids)
        return self._content(reply)

    def experiment_tags(self) -> dict[str, str]:
        return {tag["key"]: tag["value"] for tag in (self._experiment() or {}).get("tags", ())}

    def tag_experiment(self, key: str, value: str) -> None:
        content = {"experiment_id": self.experiment_id, "key": key, "value": value}
        path = f"{_STOCK}/experiments/set-experiment-tag"
        self._session.json(self._session.send("POST", path, json=content))

    @functools.cached_property
    def _public(self) -> PublicStore:
        """For what is rare: discarding, a huge run, or files kept outside the server's folder."""
        return PublicStore(self.destination)

    def _experiment(self) -> dict[str, Any] | None:
        query = {"experiment_name": self.destination.experiment}
        reply = self._session.send("GET", f"{_STOCK}/experiments/get-by-name", params=query)
        if error_of(reply).get("error_code") == "RESOURCE_DOES_NOT_EXIST":
            return None
        experiment = self._session.json(reply)["experiment"]
        self.experiment_id = experiment["experiment_id"]
        return experiment

    def _post_runs(self, runs: Sequence[Run]) -> list[str] | None:
        """Return the runs' ids, or None if the route declines them."""
        message = wire.encode(runs)
        if len(message) > wire.MOST_BYTES:
            return None
        reply = self._post("write", data=message)
        return None if reply.status_code in wire.DECLINED else self._content(reply)

    def _post(self, route: str, **content: Any) -> Response:
        query = {"experiment_id": self.experiment_id}
        return self._session.send("POST", f"{wire.ROUTES}/{route}", params=query, **content)

    def _content(self, reply: Response) -> Any:
        if reply.status_code == 400 and (message := error_of(reply).get("message")):
            raise InputError(message)
        return self._session.json(reply)
