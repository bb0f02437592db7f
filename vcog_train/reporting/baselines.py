"""What a panel's paired differences can be taken from: the options-only control, chance, or any of its responders."""

from dataclasses import dataclass

from vcog_train.evaluation.metrics import option_count
from vcog_train.evaluation.paired import Difference, compare, compare_with_level
from vcog_train.reporting.panels import Panel, Series, control_scores

CONTROL, CHANCE = "the options-only control", "chance"


@dataclass(frozen=True)
class Baseline:
    name: str
    gaps: list[Difference | None]  # of each of the panel's series; None for the baseline itself


def baselines(panel: Panel) -> list[Baseline]:
    """The first is the default."""
    found = []
    if panel.control:
        found.append(Baseline(CONTROL, [_from_control(series, panel.control) for series in panel.series]))
    counts = {str(p.content): count for s in panel.series for p in s.predictions if (count := option_count(p))}
    if all(p.content in counts for p in panel.series[0].predictions):
        chance = {puzzle: 1 / count for puzzle, count in counts.items()}
        found.append(Baseline(CHANCE, [compare_with_level(series.counted, chance) for series in panel.series]))
    for rival in panel.series:
        gaps = [None if each is rival else compare(each.predictions, rival.predictions) for each in panel.series]
        found.append(Baseline(rival.label, gaps))
    return found


def _from_control(series: Series, control: dict[str, float]) -> Difference | None:
    if (series.entries[0].metrics.settings or {}).get("model") == "options-only":
        return None
    # Among equal options the control takes the first that is shown, so a responder's own order comes first.
    return compare_with_level(series.counted, control | control_scores(series.predictions))
