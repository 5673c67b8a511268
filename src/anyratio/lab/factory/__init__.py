"""GenCrop's data factory: outpaint good photos, so that each one's own frame is the label."""
