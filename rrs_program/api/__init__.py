"""Reflection behind an OpenAI-compatible endpoint."""
