"""What an orchestration says: tensors, views, tagged tasks and the edges that the tags imply."""
