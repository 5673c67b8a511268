"""Scene and Target to Plan. No files and no painting."""
