"""A trained model: what it holds, how it is stored, and what it predicts."""
