"""Probes this machine: its processor, its accelerators and its memory."""
