"""Handing a session back to an agent."""
