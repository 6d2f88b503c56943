"""Plans, state and sessions."""
