"""The order that signals give to kernel calls, and the races and deadlocks that it leaves."""
