"""Where a view's elements lie, and which of them two views share."""
