"""The run that holds a sweep's blend."""

import json
from collections.abc import Iterable

from gdbase.clock import now_ms
from sweeps.model.files import run_files
from sweeps.model.model import Model
from sweeps.planning.settings import digest
from sweeps.results.ensemble import Blend, member_runs
from sweeps.results.ranking import Blended, Entry
from sweeps.running.damage import noticing
from sweeps.running.sweep import Plan
from sweeps.tracking.store import KIND_TAG, Run, Store

BLEND_FILE = "ensemble.json"
BLEND_VERSION = 1  # raise it when the same runs would give another blend


def blend_key(plan: Plan, entries: Iterable[Entry], *, whole: bool = False) -> str:
    """Identify a blend by the runs that it is chosen from: those stored or, if `whole`, all."""
    keys = (
        key
        for entry in entries
        for key, run in zip(entry.setting.keys, entry.runs, strict=True)
        if run or whole
    )
    return digest(" ".join([f"ensemble {BLEND_VERSION}", plan.metric.name, *sorted(keys)]))


def blend_run(plan: Plan, key: str, blend: Blend, model: Model, start_ms: int) -> Run:
    scores = {f"val_{name}": value for name, value in blend.evaluation.scores.items()}
    settings = [
        {
            "share": share,
            "label": entry.setting.label(plan.axes),
            "id": entry.setting.identity,
            "runs": member_runs(entry),
        }
        for entry, share in blend.shares
    ]
    record = {"scores": scores, "networks": len(model.members), "settings": settings}
    return Run(
        key=key,
        name="ensemble",
        params={"settings": str(len(settings)), "networks": str(len(model.members))},
        tags=plan.tags | {KIND_TAG: "ensemble"},
        metrics=scores,
        curves={},
        files=run_files(model.members) | {BLEND_FILE: json.dumps(record, indent=2).encode()},
        start_ms=start_ms,
        end_ms=now_ms(),
    )


def read_blend(store: Store, run_id: str, metric: str) -> Blended:
    with noticing(run_id, ValueError):
        record = json.loads(store.read_file(run_id, BLEND_FILE))
    shares = {item["id"]: item["share"] for item in record["settings"]}
    return Blended(record["scores"].get(metric), record["networks"], shares)
