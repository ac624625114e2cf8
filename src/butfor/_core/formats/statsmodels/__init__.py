"""Fitted results of statsmodels, with or without a formula."""
