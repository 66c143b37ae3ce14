"""Asks OpenAI-compatible servers for text, and times what they send. It needs no torch."""
