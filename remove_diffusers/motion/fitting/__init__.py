"""Fitting one body to a whole clip."""
