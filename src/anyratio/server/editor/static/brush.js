// Canvases over the source that take brush strokes. Points and radii are in source pixels.

const AREA = 600_000; // pixels; finer than the planners' own maps

export class Sheet {
  constructor(canvas, colourName) {
    this.canvas = canvas;
    this.colour = getComputedStyle(canvas).getPropertyValue(colourName);
  }

  /** Empties the sheet and gives it a photo's shape. */
  clear(size) {
    this.scale = Math.min(1, Math.sqrt(AREA / (size[0] * size[1])));
    [this.canvas.width, this.canvas.height] = size.map((length) => Math.max(1, Math.round(length * this.scale)));
  }

  /** Shows a stencil in the sheet's colour. */
  show(image, size) {
    this.clear(size);
    tint(this.canvas, image, this.colour);
  }

  line(from, to, radius, erasing = false) {
    const pen = Object.assign(this.canvas.getContext("2d"), {
      globalCompositeOperation: erasing ? "destination-out" : "source-over",
      strokeStyle: this.colour,
      lineCap: "round",
      lineWidth: 2 * radius * this.scale,
    });
    pen.beginPath();
    pen.moveTo(from[0] * this.scale, from[1] * this.scale);
    pen.lineTo(to[0] * this.scale + 0.01, to[1] * this.scale); // a line of no length is not drawn
    pen.stroke();
  }

  /** A PNG, white on black; null if nothing is painted. */
  async mask() {
    const { width, height } = this.canvas;
    const copy = new OffscreenCanvas(width, height);
    const pen = tint(copy, this.canvas, "#fff");
    if (!pen.getImageData(0, 0, width, height).data.some((value, index) => index % 4 === 3 && value > 127)) return null;
    Object.assign(pen, { globalCompositeOperation: "destination-over", fillStyle: "#000" }).fillRect(0, 0, width, height);
    return copy.convertToBlob({ type: "image/png" });
  }
}

function tint(canvas, stencil, colour) {
  const pen = canvas.getContext("2d");
  pen.drawImage(stencil, 0, 0, canvas.width, canvas.height);
  Object.assign(pen, { globalCompositeOperation: "source-in", fillStyle: colour }).fillRect(0, 0, canvas.width, canvas.height);
  return pen;
}
