// Canvases over the source image that receive brush strokes. Points and radii are in source pixels.

const MAX_CANVAS_PIXELS = 600_000; // finer than the planners' proxy

export class BrushLayer {
  #canvas;
  #context;
  #color;
  #scale = 1;

  /** @param {HTMLCanvasElement} canvas @param {string} colorProperty A CSS custom property. */
  constructor(canvas, colorProperty) {
    this.#canvas = canvas;
    this.#context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.#color = getComputedStyle(canvas).getPropertyValue(colorProperty);
  }

  /** Clears the canvas and gives it the photo's aspect ratio. @param {Size} sourceSize */
  reset(sourceSize) {
    this.#scale = Math.min(1, Math.sqrt(MAX_CANVAS_PIXELS / (sourceSize[0] * sourceSize[1])));
    [this.#canvas.width, this.#canvas.height] = sourceSize.map((length) => Math.max(1, Math.round(length * this.#scale)));
  }

  /** @param {CanvasImageSource} alphaMask @param {Size} sourceSize */
  loadMask(alphaMask, sourceSize) {
    this.reset(sourceSize);
    drawTintedMask(this.#context, alphaMask, this.#color);
  }

  /** @param {Point} start @param {Point} end @param {number} radius */
  drawLine(start, end, radius, isErasing = false) {
    const [context, scale] = [this.#context, this.#scale];
    context.globalCompositeOperation = isErasing ? "destination-out" : "source-over";
    context.strokeStyle = this.#color;
    context.lineCap = "round";
    context.lineWidth = 2 * radius * scale;
    context.beginPath();
    context.moveTo(start[0] * scale, start[1] * scale);
    context.lineTo(end[0] * scale + 0.01, end[1] * scale); // a zero-length line is not drawn
    context.stroke();
  }

  /** Returns a white-on-black PNG, or null if the layer is empty. */
  async encodeMask() {
    const { width, height } = this.#canvas;
    const context = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(width, height).getContext("2d"));
    drawTintedMask(context, this.#canvas, "#fff");
    if (!context.getImageData(0, 0, width, height).data.some((value, index) => index % 4 === 3 && value > 127)) return null;
    context.globalCompositeOperation = "destination-over";
    context.fillStyle = "#000";
    context.fillRect(0, 0, width, height);
    return context.canvas.convertToBlob({ type: "image/png" });
  }
}

/**
 * @param {CanvasRenderingContext2D | OffscreenCanvasRenderingContext2D} context
 * @param {CanvasImageSource} alphaMask @param {string} color
 */
function drawTintedMask(context, alphaMask, color) {
  const { width, height } = context.canvas;
  context.drawImage(alphaMask, 0, 0, width, height);
  context.globalCompositeOperation = "source-in";
  context.fillStyle = color;
  context.fillRect(0, 0, width, height);
}
