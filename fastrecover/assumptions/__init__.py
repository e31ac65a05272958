"""What may be assumed about the clusters, each with the closure that it allows."""
