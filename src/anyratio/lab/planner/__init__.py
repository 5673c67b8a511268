"""Fitting the cost function's weights to judged candidate plans."""
