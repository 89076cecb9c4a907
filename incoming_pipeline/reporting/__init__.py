"""Telling people what happens, by logs and alerts. Neither can fail a load."""
