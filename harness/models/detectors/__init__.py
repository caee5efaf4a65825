"""Detectors find named things in pictures."""
