"""Races between Thalweg and its peers; see README.md in this folder."""
