"""How much of the variation in score each axis explains, beside what seeds and folds do."""

from html import escape
from typing import NamedTuple

import numpy as np

from sweeps.report.markup import section
from sweeps.report.scales import Floats
from sweeps.report.study import Factor, Indices, Study

_SETTINGS_PER_BIN = 10
_MOST_BINS = 10


class Shares(NamedTuple):
    """Parts of the runs' total sum of squares. They add up to 1."""

    axes: dict[str, float]  # largest first
    together: float  # between settings, but due to no single axis
    noise: dict[str, float]  # within settings: seeds and folds, where there are several


def decompose(study: Study) -> Shares | None:
    """Split the variance of the complete settings' runs, or return None if there is none.

    Axes are taken out one at a time, the strongest first. On a full grid that is the analysis of
    variance; on any other design no part is counted twice.
    """
    entries = [entry for entry in study.board.entries if entry.complete]
    if not entries:
        return None
    scores = np.array([score for entry in entries for score in entry.scores])
    folds = np.array([r.fold or 0 for entry in entries for r in entry.setting.replicates])
    settings = np.repeat(np.arange(len(entries)), [len(entry.scores) for entry in entries])
    costs = -scores if study.board.metric.higher_is_better else scores
    if study.ceiling < study.costs[study.scored].max():
        costs = np.minimum(costs, study.ceiling)
    if not np.ptp(costs):
        return None
    costs = (costs - costs.mean()) / np.ptp(costs)
    total = float(np.square(costs).sum())

    def share(part: Floats) -> float:
        return float(np.square(part).sum()) / total

    left = by_setting = _group_means(costs, settings)
    by_fold = _group_means(costs, settings * (folds.max() + 1) + folds)
    groups = {f.name: _groups(study, f)[study.scored][settings] for f in study.factors}
    axes = {}
    while groups:
        effects = {name: _group_means(left, codes) for name, codes in groups.items()}
        strongest = max(effects, key=lambda name: share(effects[name]))
        axes[strongest] = share(effects[strongest])
        left = left - effects[strongest]
        del groups[strongest]
    noise = {}
    if len(costs) > len(entries) * (folds.max() + 1):
        noise["seeds"] = share(costs - by_fold)
    if folds.any():
        noise["folds"] = share(by_fold - by_setting)
    return Shares(dict(sorted(axes.items(), key=lambda item: -item[1])), share(left), noise)


def variance_section(study: Study, shares: Shares | None) -> str:
    if shares is None or not shares.axes:
        return ""
    bars = [(name, share, "axis") for name, share in shares.axes.items()]
    if len(shares.axes) > 1:
        bars.append(("axes in combination", shares.together, "rest"))
    bars += [(name, share, "noise") for name, share in shares.noise.items()]
    rows = "".join(
        f'<tr class="{style}"><td>{escape(name)}</td>'
        f'<td><i style="width:{share * 85:.1f}%"></i>{share:.1%}</td></tr>'
        for name, share, style in bars
    )
    caption = f"Each one's share of the variance of {study.board.metric.name} over the runs."
    if "seeds" in shares.noise:
        caption += " An axis with less than the seeds' share matters less than luck."
    if not study.scored.all():
        caption += " Settings with a diverged or missing run are left out."
    if study.ceiling < study.costs[study.scored].max():
        caption += f" Scores worse than {study.scores(study.ceiling):.3g} count as that."
    if study.board.method != "grid":
        caption += " A search covers the axes unevenly, so these shares are rough."
    return section("What matters", caption, f'<table class="shares">{rows}</table>')


def _groups(study: Study, factor: Factor) -> Indices:
    """A sampled axis has a value for nearly every setting, and unbinned would explain anything."""
    settings = len(factor.codes)
    if len(study.factors) == 1 or 2 * len(factor.levels) <= settings:
        return factor.codes
    return factor.bins(min(max(settings // _SETTINGS_PER_BIN, 2), _MOST_BINS))[factor.codes]


def _group_means(values: Floats, groups: Indices) -> Floats:
    """Each value replaced by the mean of its group."""
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]
