"""Facets, histograms and aggregates."""
