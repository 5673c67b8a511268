"""In-memory LRU caches, which together stay within ``--cache-mb`` and half as much again."""
