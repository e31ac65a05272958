"""Choosing questions, and turning answers into labels."""
