"""Streaming forecasts and anomaly alerts for time series."""
