"""The bulk writer, for SQLite and PostgreSQL."""
