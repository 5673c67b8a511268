"""What the stages share: types, settings, limits, resizing, and the budget of cores."""
