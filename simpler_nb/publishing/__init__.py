"""Turns a folder of lessons into a site: offline pages, or a live site on which the lessons run."""
