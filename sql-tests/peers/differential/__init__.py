"""Puts the same SQL to Lakewire and to PostgreSQL."""
