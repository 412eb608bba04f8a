"""Schedules a Program on rings and cores, as upstream's runtime would. It runs no kernel."""
