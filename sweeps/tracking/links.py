"""Links into the MLflow UI."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import quote, urlencode

from gdbase.credentials import redact
from gdbase.errors import ServiceError
from sweeps.tracking.store import Store

_LOCAL_UI = "http://127.0.0.1:5000"
_VIEW_TAG = "mlflow.sharedViewState."
_MODE = {"workflowType": "machine_learning"}
_PLAIN = re.compile(r"[\w.\-:/= ]+")


def runs_link(
    store: Store,
    tags: Mapping[str, str],
    order_by: str,
    ascending: bool,
    *,
    columns: Sequence[str] = (),
    save: bool = False,
) -> str:
    """Link to a table of the runs with these tags, sorted by the metric `order_by`.

    `save` keeps the view as a tag of the experiment, which makes the link short, adds `columns`
    such as params.alpha, and puts the curves first among the charts. While it is not saved, filter
    and order go into the link instead.
    """
    search = _search(search_filter(tags), order_by, ascending)
    selected = ["{}.`{}`".format(*column.split(".", 1)) for column in columns]
    view = json.dumps(search | {"selectedColumns": selected} | _charts(columns))
    key = hashlib.sha256(view.encode()).hexdigest()[:8]
    query: Mapping[str, object] = search | {"orderByAsc": json.dumps(ascending)}
    with suppress(ServiceError):  # this user may not write
        saved = _VIEW_TAG + key in store.experiment_tags()
        if save and not saved:
            store.tag_experiment(_VIEW_TAG + key, view)
        if save or saved:
            query = {"viewStateShareKey": key}
    return _link(store, f"experiments/{store.experiment_id}/runs", query)


def members_link(store: Store, run_ids: Sequence[str], order_by: str, ascending: bool) -> str:
    """Link from within the UI to these runs and their curves."""
    listed = ",".join(f"'{run_id}'" for run_id in run_ids)
    query = _search(f"attributes.run_id IN ({listed})", order_by, ascending)
    query |= {"orderByAsc": json.dumps(ascending), "compareRunsMode": "CHART"}
    return _inner_link(f"experiments/{store.experiment_id}/runs", query)


def run_link(store: Store, run_id: str, file: str = "") -> str:
    """Link from within the UI to a run, or to one of its files."""
    route = f"experiments/{store.experiment_id}/runs/{run_id}"
    return _inner_link(f"{route}/artifacts/{file}" if file else route, {})


def compare_link(store: Store, run_ids: Sequence[str]) -> str:
    """Link to the page that sets these runs side by side."""
    lists = {"runs": list(run_ids), "experiments": [store.experiment_id]}
    query = {name: json.dumps(ids, separators=(",", ":")) for name, ids in lists.items()}
    return _link(store, "compare-runs", query)


def search_filter(tags: Mapping[str, str]) -> str:
    """Return MLflow's filter for the tags. It has no escapes, so odd values are left out."""
    return " and ".join(
        f"tags.`{name}` = '{value}'"
        for name, value in tags.items()
        if _PLAIN.fullmatch(name) and _PLAIN.fullmatch(value)
    )


def _link(store: Store, route: str, query: Mapping[str, object]) -> str:
    served = store.uri.startswith(("http://", "https://"))
    root = redact(os.environ.get("GDSWEEP_UI_URL", "")).rstrip("/") or (
        store.uri if served else _LOCAL_UI
    )
    return f"{root}/{_inner_link(route, query)}"


def _inner_link(route: str, query: Mapping[str, object]) -> str:
    return f"#/{route}?{urlencode({**query, **_MODE}, safe=',', quote_via=quote)}"


def _search(condition: str, order_by: str, ascending: bool) -> dict[str, object]:
    return {
        "searchFilter": condition,
        "orderByKey": f"metrics.`{order_by}`",
        "orderByAsc": ascending,
    }


def _charts(columns: Sequence[str]) -> dict[str, object]:
    held_out = any(column.startswith("metrics.val_") for column in columns)
    curves = ["val_loss", "loss"] if held_out else ["loss"]
    section = {"uuid": "curves", "name": "Loss curves", "display": True, "isReordered": True}
    chart = {
        "type": "LINE",
        "scaleType": "log",
        "lineSmoothness": 0,  # left out, the UI smooths so much that the curve misleads
        "metricSectionId": "curves",
        "deleted": False,
        "isGenerated": False,
    }
    return {
        "compareRunSections": [section | {"columns": len(curves)}],
        "compareRunCharts": [chart | {"uuid": name, "metricKey": name} for name in curves],
        "isAccordionReordered": True,
    }
