"""HTTP requests to an MLflow server, with the credentials that MLflow's client would send."""

import configparser
import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from requests.auth import HTTPBasicAuth

from gdbase.credentials import redact
from gdbase.errors import ServiceError

CONNECT_SECONDS = 5
_REPLY_SECONDS = 120


class Session:
    def __init__(self, secret_uri: str) -> None:
        self._uri = redact(secret_uri)
        self._http = requests.Session()
        if login := _login(secret_uri):
            self._http.auth = HTTPBasicAuth(*map(os.fsencode, login))
        elif token := os.environ.get("MLFLOW_TRACKING_TOKEN"):
            self._http.headers["Authorization"] = f"Bearer {token.strip()}"
        self._http.cert = os.environ.get("MLFLOW_TRACKING_CLIENT_CERT_PATH")
        insecure = os.environ.get("MLFLOW_TRACKING_INSECURE_TLS", "").lower() in ("true", "1")
        self._verify = os.environ.get("MLFLOW_TRACKING_SERVER_CERT_PATH") or not insecure

    def send(
        self, method: str, path: str, seconds: float = _REPLY_SECONDS, **content: Any
    ) -> requests.Response:
        """Return the reply, whatever its status. Raise `ServiceError` if there is none."""
        timeout = (CONNECT_SECONDS, seconds)
        try:
            return self._http.request(
                method, self._uri + path, timeout=timeout, verify=self._verify, **content
            )
        except requests.exceptions.SSLError:
            cause = "its certificate is not trusted (see MLFLOW_TRACKING_SERVER_CERT_PATH)"
        except requests.Timeout:
            cause = "it doesn't answer in time"
        except requests.ConnectionError:
            cause = "the connection failed"
        except (OSError, ValueError) as error:  # their text may quote a header
            cause = f"the address, token or certificate is unusable ({type(error).__name__})"
        raise ServiceError(
            f"Can't reach the MLflow server at {self._uri}: {cause}. Check the address, and that "
            "the server is running."
        )

    def json(self, reply: requests.Response) -> Any:
        """Return the content of a successful reply, or raise `ServiceError`."""
        if not reply.ok:
            raise self.refusal(reply)
        try:
            return reply.json()
        except ValueError:
            raise ServiceError(f"The reply from {self._uri} is not an MLflow server's.") from None

    def refusal(self, reply: requests.Response) -> ServiceError:
        if reply.status_code == 401:
            return ServiceError(
                f"The MLflow server at {self._uri} refused the login. Set MLFLOW_TRACKING_USERNAME "
                "and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN, to what it expects."
            )
        cause = error_of(reply).get("message") or reply.text[:200].strip()
        remedy = ""
        if reply.status_code == 403 and "Host header" in cause:
            remedy = " Add this host name to MLFLOW_SERVER_ALLOWED_HOSTS on the server."
        elif reply.status_code == 403:
            remedy = " Ask for EDIT permission on the experiment, or choose another `name`."
        return ServiceError(
            redact(f"The MLflow server at {self._uri} answered {reply.status_code}: ")
            + f"{redact(cause).rstrip('.')}.{remedy}"
        )


def error_of(reply: requests.Response) -> dict[str, str]:
    """Return MLflow's `error_code` and `message`, or nothing for any other reply."""
    if reply.ok or reply.headers.get("Content-Type") != "application/json":
        return {}
    try:
        return dict(reply.json())
    except TypeError, ValueError:
        return {}


def _login(secret_uri: str) -> tuple[str, str] | None:
    saved = configparser.ConfigParser(interpolation=None)
    saved.read(Path(os.path.expanduser("~/.mlflow/credentials")))
    user, password = (
        os.environ.get(name.upper()) or saved.get("mlflow", name, fallback="")
        for name in ("mlflow_tracking_username", "mlflow_tracking_password")
    )
    parts = urlsplit(secret_uri)
    if parts.username and parts.password:
        return unquote(parts.username), unquote(parts.password)
    return (user, password) if user and password else None
