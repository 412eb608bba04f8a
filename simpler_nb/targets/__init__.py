"""What is true of each chip and each version of upstream, as data."""
