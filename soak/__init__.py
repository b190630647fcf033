"""Seeded faults against moves, under writers that keep a ledger. See docs/testing.md."""
