"""The bulk routes that `sweep ui` adds to the stock MLflow server."""

import dataclasses
import functools
import re
import threading
from collections.abc import Callable
from typing import Annotated, Any

from flask import Flask, Response, jsonify, request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from gdbase.errors import InputError, ServiceError
from sweeps.tracking import wire
from sweeps.tracking.artifacts import local_folder
from sweeps.tracking.sql.bulk import BulkStore, Experiment
from sweeps.tracking.sql.database import Connection, Database
from sweeps.tracking.store import FORMAT_VERSION, Destination
from sweeps.tracking.watch import Watch

_EXPERIMENTS_REMEMBERED = 16  # each holds its keys in memory

_Name = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=250)]


class _Find(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    tags: dict[_Name, str] = Field(max_length=32)
    metrics: list[_Name] = Field(max_length=64)


class _Curves(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    run_ids: list[_Name] = Field(max_length=wire.MOST_RUNS)
    metric: _Name


class _RunIds(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    run_ids: list[_Name]


class _OutsideError(Exception):
    """The experiment keeps its files outside the server's folder, so the route won't write them."""


class _ServedStore(BulkStore):
    """The experiment with the id that permissions were checked for, whatever its name becomes."""

    def __init__(self, destination: Destination, database: Database, experiment_id: int) -> None:
        super().__init__(destination, database)
        self._id = experiment_id

    def _selector(self) -> tuple[str, object]:
        return "experiment_id", self._id

    def _experiment(self, connection: Connection) -> Experiment:
        experiment = super()._experiment(connection)
        if experiment is None:
            raise InputError(f"There is no experiment {self._id} on this server.")
        self.destination = dataclasses.replace(self.destination, experiment=experiment.name)
        return experiment

    def _folder_for_writing(self, location: str) -> str:
        # Whoever creates an experiment chooses its location, so that can't be trusted.
        resolved, root = self._resolve(location), str(self.destination.artifacts)
        folder, root_folder = local_folder(resolved), local_folder(root)
        if folder and root_folder:
            inside = folder.resolve().is_relative_to(root_folder.resolve())
        else:
            inside = resolved.startswith(f"{root}/") and not re.search(r"\.\.|%", resolved)
        if not inside:
            raise _OutsideError
        return resolved


def experiment_id() -> str:
    """Return the experiment that the request names, in the one spelling permissions use."""
    given = request.args.get("experiment_id", "")
    return given if re.fullmatch("0|[1-9][0-9]{0,8}", given) else ""


def add_routes(app: Flask, destination: Destination, database: Database) -> None:
    remembering, watch = threading.Lock(), Watch(destination.secret_uri)

    @functools.lru_cache(_EXPERIMENTS_REMEMBERED)
    def store_of(experiment: str) -> BulkStore:
        if not experiment:
            raise InputError("experiment_id must be a whole number.")
        return _ServedStore(destination, database, int(experiment))

    def add(action: Callable[[BulkStore, bytes], Any]) -> None:
        def view() -> tuple[Response, int]:
            try:
                with remembering:
                    store = store_of(experiment_id())
                return jsonify(watch.call(action, store, request.get_data())), 200
            except (InputError, ValidationError) as error:
                return _refusal("INVALID_PARAMETER_VALUE", error), 400
            except _OutsideError:
                return _refusal("INVALID_STATE", _OutsideError.__doc__), wire.OUTSIDE
            except ServiceError as error:
                return _refusal("TEMPORARILY_UNAVAILABLE", error), 503

        name = action.__name__.removeprefix("_")
        app.add_url_rule(f"{wire.ROUTES}/{name}", f"gdsweep_{name}", view, methods=["POST"])

    for action in (_write, _find, _curves, _remove, _prune, _size, _listing):
        add(action)
    app.add_url_rule(
        f"{wire.ROUTES}/format", "gdsweep_format", lambda: {"gdsweep_format": FORMAT_VERSION}
    )


def _refusal(code: str, message: object) -> Response:
    return jsonify(error_code=code, message=str(message)[:1000])


def _write(store: BulkStore, body: bytes) -> list[str]:
    runs = wire.decode(body)
    if not runs:
        store.prepare()  # a sweep's check before it trains
    return store.write(runs)


def _find(store: BulkStore, body: bytes) -> list[Any]:
    query = _Find.model_validate_json(body)
    return [(key, *stored) for key, stored in store.find(query.tags, query.metrics).items()]


def _curves(store: BulkStore, body: bytes) -> list[Any]:
    query = _Curves.model_validate_json(body)
    return [
        (run_id, steps.tolist(), values.tolist())
        for run_id, (steps, values) in store.curves(query.run_ids, query.metric).items()
    ]


def _remove(store: BulkStore, body: bytes) -> None:
    store.remove(_RunIds.model_validate_json(body).run_ids)


def _prune(store: BulkStore, body: bytes) -> None:
    store.prune(_RunIds.model_validate_json(body).run_ids)


def _size(store: BulkStore, body: bytes) -> int:
    return store.size(_RunIds.model_validate_json(body).run_ids)


def _listing(store: BulkStore, _: bytes) -> list[Any]:
    return store.listing()


def limit_size(app: ASGIApp) -> ASGIApp:
    """Refuse an oversized request to the routes unread. MLflow would first take it into memory."""

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        handler = app
        if scope["type"] == "http" and wire.ROUTES in re.sub("/+", "/", scope["path"]):
            headers = Headers(scope=scope)
            if "transfer-encoding" in headers:
                handler = PlainTextResponse("Send a Content-Length.", 411)
            elif int(headers.get("content-length", 0)) > wire.MOST_BYTES:
                handler = PlainTextResponse(
                    f"Send at most {wire.MOST_BYTES} bytes.", wire.TOO_LARGE
                )
        await handler(scope, receive, send)

    return limited
