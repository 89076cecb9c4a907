"""Corrections: deliveries whose records stand in for rejected records of earlier ones."""
