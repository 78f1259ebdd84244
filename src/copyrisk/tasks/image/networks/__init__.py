"""The networks that the fast recipe trains, and adapters for a user's own."""
