"""How long a report of 1,040 puzzles and three runs takes to open in Chromium.

    python benchmarks/report.py data=FOLDER work=DIR

FOLDER holds vcog-bench/marsvqa (the 480) and raven-paper560. DIR keeps the evaluations and the report.
"""

import json
import shutil
import statistics
import time
from pathlib import Path

from command_line import read_settings
from playwright.sync_api import sync_playwright

from vcog_train.cli.main import main as vcog
from vcog_train.config import Section
from vcog_train.workflows.report import report

RESPONDERS = ("random", "options-only", "solver")
OPENINGS = 5
SECONDS_TO_START = 5  # a new browser goes on starting itself, and on few cores that competes with the page
# Ready means that the first puzzles' pictures are decoded and a frame has been drawn.
READY = """async () => {
    await Promise.all([...document.images].map((image) => image.decode()));
    await new Promise(requestAnimationFrame);
    return [performance.now() / 1000, document.getElementById("count").textContent];
}"""


class Settings(Section):
    data: Path
    work: Path


def main(settings: Settings) -> None:
    folder = settings.work.resolve()
    source, written = folder / "source", folder / "report.html"
    if not source.exists():
        source.mkdir(parents=True)
        for part in ("vcog-bench/marsvqa", "raven-paper560"):
            (source / Path(part).name).symlink_to((settings.data / part).resolve())
    for name in RESPONDERS:
        if not (folder / name / "puzzles").exists():
            assert (
                vcog(["eval", f"model={name}", f"data.source={source}", "eval.split=all", f"output={folder / name}"])
                == 0
            )
    start = time.perf_counter()
    report([folder / name for name in RESPONDERS], written)
    writing, openings = time.perf_counter() - start, {"while_starting": [], "once_started": []}
    with sync_playwright() as playwright:
        for when in [*openings] * OPENINGS:  # a new browser each time, so that nothing is cached
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
            page = browser.new_page()
            if when == "once_started":
                time.sleep(SECONDS_TO_START)
            page.goto(written.as_uri())
            seconds, shown = page.evaluate(READY)
            openings[when].append(round(seconds, 2))
            browser.close()
    megabytes = round(written.stat().st_size / 1e6, 1)
    figures = {"shown": shown, "megabytes": megabytes, "writing_seconds": round(writing, 1)}
    medians = {when: statistics.median(seconds) for when, seconds in openings.items()}
    print(json.dumps(figures | {"opening_seconds": openings, "median": medians}))


if __name__ == "__main__":
    main(read_settings(Settings))
