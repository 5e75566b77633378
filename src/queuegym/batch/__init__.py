"""The batch simulator: rigid jobs on one or more sites, with starts, holds and reservations."""
