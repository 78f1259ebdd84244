"""What the kinds share that are copied by transfer learning: masks, maps, embeddings, tags and numbers."""
