"""XGBoost models, read from their JSON or UBJSON form without XGBoost."""
