"""From a user's arguments to a model, a schema and a table that fit each other."""
