"""Registered models and their `champion` alias, through MLflow's own client.

A version's files are a run of their own in the experiment `models/NAME`, so that deleting a
sweep's runs, or its whole experiment, can't take a registered model along.
"""

import functools
import os
import random
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from gdbase.clock import now_ms
from gdbase.credentials import redact
from gdbase.errors import DamagedError, InputError, ServiceError
from sweeps.tracking.connect import database_of, open_store
from sweeps.tracking.entries import TAG_LENGTH, fitted_values
from sweeps.tracking.mlflow_client import open_client, pages, reporting, unless
from sweeps.tracking.sql.versions import VersionRow, read_versions
from sweeps.tracking.store import KIND_TAG, Destination, Run, Store
from sweeps.tracking.watch import Watch

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

CHAMPION = "champion"
RUN_TAG = "sweep.run"  # on a version: the run that was registered
LEASE_SECONDS = 30.0  # a claim that lasts longer is a dead process's
_CLAIM = "sweep_claim_"
_MODEL_URI = re.compile(r"models:/([^/@]+)(?:@([\w-]+)|/(\d{1,9}|latest))/?")


class Version(NamedTuple):
    name: str
    number: int
    run_id: str  # the run that was registered; empty if someone registered none
    tags: dict[str, str]
    kept_in: str  # the run that has its files


class Registry:
    """The model registry of a store that exists, or the one that MLFLOW_REGISTRY_URI names."""

    def __init__(self, store: Store) -> None:
        self._home = store.destination  # of the versions' files
        self._uri = os.environ.get("MLFLOW_REGISTRY_URI") or self._home.secret_uri
        if self._uri.startswith(("http:", "https:", "sqlite:", "postgres")):
            named = open_store(self._uri, self._home.experiment).destination
            self._uri = named.secret_uri
            # A server takes no version whose files it lacks. A database has no place for files.
            if self._uri != self._home.secret_uri and not self._uri.startswith("postgres"):
                self._home = named

    @functools.cached_property
    def _client(self) -> MlflowClient:
        watch = Watch(self._uri)
        return watch.over(watch.call(open_client, self._home.secret_uri, self._uri))

    def champion(self, name: str) -> Version | None:
        return self._aliased(name, CHAMPION)

    def resolve(self, uri: str) -> Version:
        """Return the version that `models:/NAME@ALIAS`, `/NUMBER` or `/latest` names."""
        if not (match := _MODEL_URI.fullmatch(uri)):
            raise InputError(f"{uri} names no version. Write models:/NAME@ALIAS or models:/NAME/3.")
        name, alias, number = match.groups()
        if (rows := self._rows()) is not None:
            named = [r for r in rows if r.name == name and (not alias or alias in r.aliases)]
            versions = [_version(row) for row in sorted(named, key=lambda row: -row.version)]
        elif alias:
            versions = [version] if (version := self._aliased(name, alias)) else []
        else:
            versions = self._versions(name)
        for version in versions:
            if number in (None, "latest", str(version.number)):
                return version
        raise InputError(
            f"There is no {uri} in {redact(self._uri)}. Check the name and --tracking-uri, or "
            "register a model with `sweep run --register`."
        )

    def add(
        self,
        name: str,
        run_id: str,
        tags: Mapping[str, str],
        files: Mapping[str, bytes],
        metrics: Mapping[str, float] | None = None,
    ) -> Version:
        """Register a run's model, which is under `model/` in `files`, and keep all those files.

        A version of that run that has the same files intact is returned instead.
        """
        copies = self._copies(name)
        copies.prepare()
        with reporting(self._uri):
            with unless("RESOURCE_ALREADY_EXISTS"):
                self._client.create_registered_model(name)
            with self._turn(name):
                for known in self._versions(name):
                    if known.tags.get(RUN_TAG) == run_id and self._has(known, files):
                        return known
                [copy] = copies.write([_copy(name, run_id, files, metrics or {})])
                source = f"{self._client.get_run(copy).info.artifact_uri}/model"
                fitted = fitted_values({**tags, RUN_TAG: run_id}, TAG_LENGTH)
                return _version(self._client.create_model_version(name, source, copy, fitted))

    def read_file(self, version: Version, path: str) -> bytes:
        """Return one of a version's files. Raise `DamagedError` if it, or its run, is gone."""
        try:
            return self._copies(version.name).read_file(version.kept_in, path)
        except InputError as error:
            raise DamagedError(
                f"Version {version.number} of {version.name} can't be loaded. {error}"
            ) from None

    def crown(self, version: Version, instead_of: Version | None) -> bool:
        """Make `version` the champion, only if the champion is still `instead_of`."""
        with reporting(self._uri), self._turn(version.name) as safe_until:
            champion = self.champion(version.name)
            if _number(champion) != _number(instead_of):
                return False
            if time.monotonic() > safe_until:
                raise ServiceError(
                    f"The registry was too slow to change the champion of {version.name} safely. "
                    "Run the command again."
                )
            self._client.set_registered_model_alias(version.name, CHAMPION, str(version.number))
        return True

    def sources(self) -> list[str]:
        """Return the run id and the source of every version of every model."""
        with reporting(self._uri):
            rows = self._rows()
            found = pages(self._client.search_model_versions) if rows is None else rows
            return [f"{version.run_id} {version.source}" for version in found]

    def _rows(self) -> list[VersionRow] | None:
        """Return every version, or None if only MLflow's client can read them."""
        database = database_of(Destination(self._uri, ""))
        if database is None or os.environ.get("MLFLOW_WORKSPACE"):
            return None
        return Watch(self._uri).call(read_versions, database)

    def _copies(self, name: str) -> Store:
        return open_store(self._home.secret_uri, f"models/{name}", self._home.artifacts)

    def _aliased(self, name: str, alias: str) -> Version | None:
        with reporting(self._uri), unless("RESOURCE_DOES_NOT_EXIST"):
            if number := self._client.get_registered_model(name).aliases.get(alias):
                return _version(self._client.get_model_version(name, number))
        return None

    def _versions(self, name: str) -> list[Version]:
        """Return the model's versions, newest first."""
        quote = '"' if "'" in name else "'"
        with reporting(self._uri):
            found = self._client.search_model_versions(
                f"name = {quote}{name}{quote}", order_by=["version_number DESC"]
            )
        return [_version(version) for version in found]

    def _has(self, version: Version, files: Mapping[str, bytes]) -> bool:
        with suppress(DamagedError):
            return all(self.read_file(version, path) == files[path] for path in files)
        return False

    @contextmanager
    def _turn(self, name: str) -> Iterator[float]:
        """Keep other processes off a model. Yield the time until which that is certain.

        MLflow has no lock and no conditional write, but any registry has tags. Each process sets
        a tag of its own and then looks: of two that do, at least one sees the other and retreats.
        """
        first_seen: dict[str, float] = {}
        while True:
            claim, began = _CLAIM + secrets.token_hex(8), time.monotonic()
            self._client.set_registered_model_tag(name, claim, "busy")
            try:
                tags = self._client.get_registered_model(name).tags
                rivals = [tag for tag in tags if tag.startswith(_CLAIM) and tag != claim]
                if not rivals:
                    yield began + LEASE_SECONDS / 2
                    return
            finally:
                self._client.delete_registered_model_tag(name, claim)
            for rival in rivals:
                if began - first_seen.setdefault(rival, time.monotonic()) > LEASE_SECONDS:
                    self._client.delete_registered_model_tag(name, rival)
            time.sleep(random.uniform(0, 4 * len(rivals) * min(time.monotonic() - began, 0.5)))


def _copy(name: str, run_id: str, files: Mapping[str, bytes], metrics: Mapping[str, float]) -> Run:
    now = now_ms()
    return Run(
        key=secrets.token_hex(16),
        name=name,
        params={"model_run": run_id},
        tags={KIND_TAG: "registration"},
        metrics=metrics,
        curves={},
        files=files,
        start_ms=now,
        end_ms=now,
    )


def _version(stored: ModelVersion | VersionRow) -> Version:
    tags, kept_in = dict(stored.tags), stored.run_id or ""
    return Version(stored.name, int(stored.version), tags.get(RUN_TAG, kept_in), tags, kept_in)


def _number(version: Version | None) -> int | None:
    return version.number if version else None
