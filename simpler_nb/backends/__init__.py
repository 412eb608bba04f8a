"""Runs kernels and observes what they access. Threads, processes and time limits stay in here."""
