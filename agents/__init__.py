"""Learned policies, their trainers and their file formats."""
