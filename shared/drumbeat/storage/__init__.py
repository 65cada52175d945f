"""The table and queue ports, and their adapters. No job rule lives here."""
