"""Bodies: one skeleton, and the meshes that it poses."""
