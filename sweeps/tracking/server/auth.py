"""MLflow's basic auth around the server, with the bulk routes under the same permissions."""

import configparser
import os
import secrets
import tempfile
from typing import Any

from gdbase.errors import InputError
from sweeps.tracking import wire
from sweeps.tracking.server.routes import experiment_id
from sweeps.tracking.sql import sqlite
from sweeps.tracking.store import Destination


def guarded_app(destination: Destination) -> Any:
    """Return the server's ASGI app, which then asks every request for a user and password."""
    # Signs only the sign-up form, so a new key at each start costs nothing.
    os.environ.setdefault("MLFLOW_FLASK_SERVER_SECRET_KEY", secrets.token_hex(32))
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as settings:  # readable by its owner alone
        _default_settings(destination).write(settings)
        settings.flush()
        os.environ.setdefault("MLFLOW_AUTH_CONFIG_PATH", settings.name)
        from mlflow.exceptions import MlflowException
        from mlflow.server import auth

    auth.BEFORE_REQUEST_VALIDATORS.update(
        {
            (f"{wire.ROUTES}/format", "GET"): lambda: True,
            (f"{wire.ROUTES}/write", "POST"): _may_write,
            (f"{wire.ROUTES}/find", "POST"): _may_read,
            (f"{wire.ROUTES}/curves", "POST"): _may_read,
        }
    )
    try:
        return auth.create_app()
    except MlflowException as error:
        raise InputError(f"Can't start with --auth. {error.message}") from None


def _default_settings(destination: Destination) -> configparser.ConfigParser:
    users = destination.secret_uri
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
    return settings


def _may_write() -> bool:
    """Ask what MLflow asks for creating a run in the experiment and then logging to it."""
    from mlflow.server import auth

    experiment = (auth.RESOURCE_TYPE_EXPERIMENT, experiment_id())
    update = auth.Requirement(
        auth.RESOURCE_TYPE_RUN, "*", "update", fallback_if_no_grant=(experiment,)
    )
    return bool(experiment[1]) and auth._authorize_create_in_experiment(
        experiment[1], auth.RESOURCE_TYPE_RUN, [update]
    )


def _may_read() -> bool:
    """Ask what MLflow asks for searching the experiment's runs."""
    from mlflow.server import auth

    return bool(experiment_id() and auth.filter_experiment_ids([experiment_id()]))
