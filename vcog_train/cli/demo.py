"""`vcog demo`"""

import logging
import time

from vcog_train.cli.arguments import Arguments
from vcog_train.workflows.demo import demo

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    arguments.expect()
    started = time.perf_counter()
    result = demo(settings=arguments.without("recipe"), recipe=arguments.settings.get("recipe", "demo"))
    first = result.after.predictions[0]
    log.info("\nThe tuned model's reply to the first test puzzle, whose answer is %s:\n%s", first.answer, first.reply)
    log.info("\n%s\n", result)
    minutes = (time.perf_counter() - started) / 60
    log.info("That took %.1f minutes. Open %s to see every puzzle with its replies.", minutes, result.report)
