"""What the values say: who wrote them, whether they are right, and why they are not."""
