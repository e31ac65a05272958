"""Concept classes: boxes, a listed class, or a user's own rule."""
