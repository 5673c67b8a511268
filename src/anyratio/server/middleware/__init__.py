"""Checks that run before a request reaches its route."""
