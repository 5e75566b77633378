"""`save_agent`: conversion of a user's policy to a saved agent."""
