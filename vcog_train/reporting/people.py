"""Responders beside people, on the puzzles for which people's scores are known."""

from collections.abc import Sequence

from vcog_train.reporting.headlines import Headline
from vcog_train.studies.formats import Table, Value
from vcog_train.studies.table import PEOPLE_NOTE, percent

_CORRELATION = (
    "The rank correlation, over templates or configurations, is near 1 if a responder finds hard what people find "
    "hard. Over just 7 configurations, chance alone can reach 0.8 either way."
)


def people_table(headlines: Sequence[Headline]) -> Table | None:
    shown, records = [], list[dict[str, Value]]()
    for headline in headlines:
        for row in (row for row in headline.rows if row.score.people is not None):
            score, title = row.score, headline.panel.benchmark.title
            correlation = score.people_rank_correlation
            shown.append(
                {
                    "Puzzles": f"{title} ({score.people_puzzles})",
                    "Responder": row.series.label,
                    "Accuracy": percent(score.on_people_puzzles),
                    "People": percent(score.people),
                    "Rank correlation": "" if correlation is None else f"{correlation:+.2f}",
                }
            )
            records.append(
                {"benchmark": title, "responder": row.series.label, "puzzles": score.people_puzzles}
                | {"accuracy": score.on_people_puzzles, "people": score.people, "rank_correlation": correlation}
            )
    return Table.of("Accuracy beside people's", shown, [PEOPLE_NOTE, _CORRELATION], records) if shown else None
