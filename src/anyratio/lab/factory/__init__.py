"""GenCrop's dataset generator: outpaint good photos, so that each one's frame is the label."""
