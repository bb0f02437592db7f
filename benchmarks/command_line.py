"""A benchmark's `key=value` settings."""

import sys

from vcog_train.config.loading import Settings, validate


def read_settings(schema: type[Settings]) -> Settings:
    return validate(schema, {}, dict(word.split("=", 1) for word in sys.argv[1:]))
