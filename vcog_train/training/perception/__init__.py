"""The perception stage, in which the model says what single cells show."""
