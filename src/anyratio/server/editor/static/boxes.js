// Geometry for crop boxes: [x0, y0, x1, y1] in whole source pixels. A null ratio is any shape.

const SMALLEST = 0.05; // of the largest box that fits

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Whole lengths near the given ones, of this ratio to within a pixel, that fit in `room`. */
function fitted(lengths, ratio, room) {
  const whole = (length, axis) => clamp(Math.round(length), 1, room[axis]);
  if (!ratio) return lengths.map(whole);
  // The longer side leads, so that rounding the other bends the shape least.
  const [lead, slope] = ratio >= 1 ? [0, 1 / ratio] : [1, ratio];
  const long = whole(Math.min(Math.max(lengths[lead], lengths[1 - lead] / slope), room[1 - lead] / slope), lead);
  const short = whole(long * slope, 1 - lead);
  return lead ? [short, long] : [long, short];
}

function around([x, y], [width, height], size) {
  const x0 = clamp(Math.round(x - width / 2), 0, size[0] - width);
  const y0 = clamp(Math.round(y - height / 2), 0, size[1] - height);
  return [x0, y0, x0 + width, y0 + height];
}

export const sizeOf = ([x0, y0, x1, y1]) => [x1 - x0, y1 - y0];
const centreOf = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];
const notTiny = (lengths, ratio, size) => fitted(size, ratio, size).map((most, axis) => Math.max(lengths[axis], SMALLEST * most));

export const holds = ([x0, y0, x1, y1], [x, y]) => x0 <= x && x <= x1 && y0 <= y && y <= y1;
export const largestAround = (point, ratio, size) => around(point, fitted(size, ratio, size), size);
export const centredOn = (box, point, size) => around(point, sizeOf(box), size);

export function moved(box, [dx, dy], size) {
  const [x, y] = centreOf(box);
  return centredOn(box, [x + dx, y + dy], size);
}

export function zoomed(box, factor, ratio, size) {
  const lengths = notTiny(sizeOf(box).map((length) => length * factor), ratio, size);
  return around(centreOf(box), fitted(lengths, ratio, size), size);
}

/** The box with one corner pulled towards a point. `corner` is 0 or 1 for each axis. */
export function pulled(box, corner, point, ratio, size) {
  const anchor = corner.map((far, axis) => box[axis + (far ? 0 : 2)]);
  const room = corner.map((far, axis) => (far ? size[axis] - anchor[axis] : anchor[axis]));
  const wanted = corner.map((far, axis) => (point[axis] - anchor[axis]) * (far ? 1 : -1));
  const lengths = fitted(notTiny(wanted, ratio, size), ratio, room);
  const [x0, y0] = corner.map((far, axis) => anchor[axis] - (far ? 0 : lengths[axis]));
  return [x0, y0, x0 + lengths[0], y0 + lengths[1]];
}

/** The box around a brush stroke. */
export function bounds(points, radius, size) {
  const edge = (pick, sign) => size.map((length, axis) => clamp(pick(...points.map((point) => point[axis])) + sign * radius, 0, length));
  return [...edge(Math.min, -1).map(Math.floor), ...edge(Math.max, 1).map(Math.ceil)];
}
