"""What a run leaves behind: a classifier, its Gaussians and its unknown score."""
