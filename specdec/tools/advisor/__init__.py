"""Predicts whether a pair will be faster, and at which gamma. docs/advisor.md explains how."""

from .run import advise
from .screening import screen

__all__ = ["advise", "screen"]
