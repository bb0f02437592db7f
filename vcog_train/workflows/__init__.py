"""One use case each: what the commands and the Python interface do."""
