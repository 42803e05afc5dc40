"""From images to what a classifier takes: backbones, pooling and the cache."""
