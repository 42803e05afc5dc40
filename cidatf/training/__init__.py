"""What the methods share: the round robin, common losses and the neighbour graph."""
