"""The networks of these kinds' copies. Each takes images of one shape, and gives logits."""
