"""Kinds of notification, and their templates."""
