"""Using a trained model: loading its checkpoint, and classifying image files."""
