"""Starts a runner's process, and speaks the protocol to it."""
