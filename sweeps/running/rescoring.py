"""Score stored weights again, where their run lacks a score or their file a checksum."""

import math
from collections.abc import Callable, Mapping

from gdbase.errors import DamagedError
from sweeps.model.model import Model
from sweeps.planning.settings import Setting
from sweeps.running.damage import load_model, noticing
from sweeps.search.rounds import Round
from sweeps.table.dataset import Dataset
from sweeps.tracking.store import KEY_TAG, Store, Stored

_SAME_WITHIN = 1e-3  # another processor may differ in the last bits of float32


def check_score(
    store: Store, model: Model, setting: Setting, index: int, dataset: Dataset
) -> dict[str, float]:
    """Return a run's scores, once its weights have earned the one that it recorded."""
    fold = setting.replicates[index].fold
    held_out = fold is not None and dataset.has_validation
    prefix = "val_" if held_out else "train_"
    rows = dataset.rows_of("validation" if held_out else "train", fold)
    scores = {prefix + name: value for name, value in model.evaluate(rows).scores.items()}
    name = prefix + ("log_loss" if dataset.classes else "rmse")
    for run in store.find({KEY_TAG: setting.keys[index]}, [name]).values():
        now, then = scores[name], run.metrics.get(name, scores[name])
        with noticing(run.run_id):
            if not math.isclose(now, then, rel_tol=_SAME_WITHIN, abs_tol=1e-5):
                raise DamagedError(f"Its weights score {now:.5g}, and it recorded {then:.5g}.")
    return scores


def rescorer(
    store: Store, stored: Mapping[str, Stored], dataset: Dataset | None, metric: str
) -> Callable[[Round], None]:
    """Return what adds `metric` to a round's runs in `stored` that are older than that score."""
    lacking = {
        key
        for key, run in stored.items()
        if metric not in run.metrics and run.outcome not in ("diverged", "") and not run.pruned
    }

    def rescore(round_: Round) -> None:
        for setting in round_.settings if lacking else ():
            for index, key in enumerate(setting.keys):
                if key in lacking and dataset:
                    model = load_model(store, stored[key].run_id)
                    score = check_score(store, model, setting, index, dataset).get(metric, math.nan)
                    if math.isfinite(score):
                        stored[key].metrics[metric] = score

    return rescore
