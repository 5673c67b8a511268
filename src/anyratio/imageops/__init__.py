"""Array types and the image operations that all stages share."""
