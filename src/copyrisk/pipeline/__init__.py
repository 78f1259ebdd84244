"""The steps of an audit that are the same for every kind of model."""
