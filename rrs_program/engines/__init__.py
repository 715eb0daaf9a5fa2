"""Engines: each turns a transcript into its continuation."""
