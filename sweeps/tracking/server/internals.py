"""All that `sweep ui` needs of MLflow's private API. Nothing else in gdsweep uses any.

MLflow reads its settings on import, so it is imported only once they are in the environment.
"""

import configparser
import os
import secrets
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from flask import Flask

from gdbase.errors import InputError, ServiceError
from sweeps.tracking import wire
from sweeps.tracking.artifacts import PROXIED, local_folder
from sweeps.tracking.server.locations import serve_by_proxy
from sweeps.tracking.server.routes import experiment_id
from sweeps.tracking.sql import sqlite


def stock_app(uri: str, artifacts: str, extend: Callable[[Flask], None], auth: bool) -> Any:
    """Return MLflow's ASGI app, set up as `mlflow server` sets up its workers."""
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=uri,
        _MLFLOW_SERVER_REGISTRY_STORE=uri,
        _MLFLOW_SERVER_ARTIFACT_ROOT=PROXIED,
        _MLFLOW_SERVER_ARTIFACT_DESTINATION=artifacts,
        _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
        _MLFLOW_SGI_NAME="uvicorn",
    )
    try:
        from mlflow.server import app, fastapi_app, handlers
        from mlflow.server.assistant.api import assistant_router
        from mlflow.store.model_registry.dbmodels.models import SqlModelVersion
        from mlflow.store.tracking.dbmodels.models import SqlRun

        handlers.initialize_backend_stores(uri, uri, PROXIED)
        assistant_router.routes.clear()  # they let any local caller run programs as this user
        if root := local_folder(artifacts):
            serve_by_proxy(root, SqlRun, SqlModelVersion)
        extend(app)
        return _guarded_app(uri) if auth else fastapi_app.create_fastapi_app(app)
    except (ImportError, AttributeError) as error:
        raise ServiceError(
            f"`sweep ui` can't build on the installed MLflow ({error}). Sweeps still work, and "
            "`mlflow ui` shows them. Upgrade gdsweep, or install mlflow 3.19."
        ) from None


def _guarded_app(users: str) -> Any:
    """Add basic auth. The bulk routes ask what MLflow asks for searching, logging and deleting."""
    if users.startswith(sqlite.PREFIX):  # a tracking file gets passed around; password hashes don't
        users = sqlite.uri_of(sqlite.path_of(users).with_name("basic_auth.db"))
    settings = configparser.ConfigParser()
    settings["mlflow"] = {
        "default_permission": "READ",
        "database_uri": users.replace("%", "%%"),
        "admin_username": "admin",
        # Spares a password hash per request. With one process, a change takes effect at once.
        "auth_cache_ttl_seconds": "60",
    }
    # Signs only the sign-up form, so a new key at each start costs nothing.
    os.environ.setdefault("MLFLOW_FLASK_SERVER_SECRET_KEY", secrets.token_hex(32))
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:  # readable by its owner alone
        settings.write(file)
        file.flush()
        os.environ.setdefault("MLFLOW_AUTH_CONFIG_PATH", file.name)
        from mlflow.exceptions import MlflowException
        from mlflow.server import auth

    # Looked up now, so that another MLflow fails at the start and not in a request.
    may_create, readable = auth._authorize_create_in_experiment, auth.filter_experiment_ids
    need, run, parent = auth.Requirement, auth.RESOURCE_TYPE_RUN, auth.RESOURCE_TYPE_EXPERIMENT

    def may(action: str) -> bool:
        wanted = need(run, "*", action, fallback_if_no_grant=((parent, experiment_id()),))
        return bool(experiment_id()) and may_create(experiment_id(), run, [wanted])

    def may_read() -> bool:
        return bool(experiment_id() and readable([experiment_id()]))

    auth.BEFORE_REQUEST_VALIDATORS[f"{wire.ROUTES}/format", "GET"] = lambda: True
    validators: dict[str, Callable[[], bool]] = {"prune": partial(may, "delete")}
    validators |= dict.fromkeys(("write", "remove"), partial(may, "update"))
    validators |= dict.fromkeys(("find", "curves", "size", "listing"), may_read)
    for route, validator in validators.items():
        auth.BEFORE_REQUEST_VALIDATORS[f"{wire.ROUTES}/{route}", "POST"] = validator
    try:
        return auth.create_app()
    except MlflowException as error:
        raise InputError(f"Can't start with --auth. {error.message}") from None
