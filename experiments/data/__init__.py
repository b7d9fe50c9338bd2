"""Reading, validating, preprocessing and caching image data sets."""
