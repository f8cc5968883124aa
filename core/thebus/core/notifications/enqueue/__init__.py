"""Turns a request into notifications."""
