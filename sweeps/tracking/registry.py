"""Registered models and their `champion` alias, through MLflow's own client."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from sweeps.tracking.entries import TAG_LENGTH, fitted_values
from sweeps.tracking.mlflow_client import open_client, reporting, unless
from sweeps.tracking.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

CHAMPION = "champion"


class Version(NamedTuple):
    name: str
    number: int
    run_id: str  # empty for a version that someone registered without a run
    tags: dict[str, str]


class Registry:
    """The model registry of a store that exists."""

    def __init__(self, store: Store) -> None:
        self._uri = store.destination.secret_uri

    @functools.cached_property
    def _client(self) -> MlflowClient:
        return open_client(self._uri)

    def champion(self, name: str) -> Version | None:
        with reporting(self._uri), unless("RESOURCE_DOES_NOT_EXIST"):
            if number := self._client.get_registered_model(name).aliases.get(CHAMPION):
                return _version(self._client.get_model_version(name, number))
        return None

    def add(self, name: str, run_id: str, tags: Mapping[str, str]) -> Version:
        """Register the run's model, or return the version that it already is."""
        with reporting(self._uri):
            source = f"{self._client.get_run(run_id).info.artifact_uri}/model"
            with unless("RESOURCE_ALREADY_EXISTS"):
                self._client.create_registered_model(name)
            for known in self._client.search_model_versions(f"run_id = '{run_id}'"):
                if known.name == name:
                    return _version(known)
            fitted = fitted_values(tags, TAG_LENGTH)
            return _version(self._client.create_model_version(name, source, run_id, fitted))

    def crown(self, version: Version) -> None:
        with reporting(self._uri):
            self._client.set_registered_model_alias(version.name, CHAMPION, str(version.number))


def _version(stored: ModelVersion) -> Version:
    return Version(stored.name, int(stored.version), stored.run_id or "", dict(stored.tags))
