// What each tool does to a photo. `start` takes the first point of a gesture and returns
// `move`, for that point and each later one, and `end`. The pointer and the keyboard share them.

import { bounds, centredOn, holds, largestAround, moved, pulled } from "./boxes.js";
import { choiceFor, choose, correct } from "./edits.js";
import { notify } from "./notices.js";
import { viewOf } from "./tiles.js";

const JITTER = 0.004; // of the photo: a click that moves less than this is no drag

export const chooseBox = (photo, shape, box, gesture) => choose(photo, shape, { box, method: null }, gesture);

/** The crop to start from. A result that is not a crop gives way to one around the point. */
export function currentBox(photo, shape, point) {
  const view = viewOf(photo, shape);
  return view?.method === "crop" ? view.box : largestAround(point, shape.ratio, photo.source.size);
}

/** A box placed earlier would pin the very result that the user is watching for the change. */
function correctSubject({ photo, shape, gesture }, fields) {
  correct(photo, fields, gesture);
  if (choiceFor(photo.edit, shape.name).box) choose(photo, shape, { box: null }, gesture);
}

function crop({ photo, shape, corner, gesture }, start) {
  const { size } = photo.source;
  const found = currentBox(photo, shape, start);
  const box = corner || holds(found, start) ? found : centredOn(found, start, size);
  let touched = box !== found;
  return {
    move(point) {
      const step = [point[0] - start[0], point[1] - start[1]];
      touched ||= Math.hypot(...step) > JITTER * Math.max(...size);
      if (touched) chooseBox(photo, shape, corner ? pulled(box, corner, point, shape.ratio, size) : moved(box, step, size), gesture);
    },
  };
}

const focus = (context) => ({ move: (point) => correctSubject(context, { focus: point.map(Math.round) }) });

function keep(context, start) {
  const [{ photo, radius, stroke }, points] = [context, [start]];
  stroke.clear(photo.source.size);
  return {
    move(point) {
      stroke.line(points.at(-1), point, radius);
      points.push(point);
    },
    end() {
      stroke.clear(photo.source.size);
      correctSubject(context, { keep: [...(photo.edit.keep ?? []), bounds(points, radius, photo.source.size)] });
    },
  };
}

const paint = (erasing) => (context, last) => ({
  move(point) {
    context.subject.line(last, point, context.radius, erasing);
    last = point;
  },
  async end() {
    const mask = await context.subject.mask();
    context.onPainted(mask);
    if (mask) correctSubject(context, { mask });
    else notify("That would leave no subject. Paint the right one first.");
  },
});

const BRUSH_KEYS = "Arrow keys move the brush, Space paints, + and − change its size.";

export const TOOLS = {
  crop: {
    start: crop,
    hint: "Drag the box, or a corner to zoom in.",
    hintIfAltered: "Drag on the photo to crop it instead.",
    keys: "Arrow keys move the box, + and − zoom.",
  },
  focus: { start: focus, hint: "Pick the point that every shape should centre on.", keys: "Arrow keys move it." },
  keep: { start: keep, brush: true, hint: "Brush over anything that no shape may cut.", keys: BRUSH_KEYS },
  subject: { start: paint(false), brush: true, paints: true, hint: "Paint what belongs to the subject.", keys: BRUSH_KEYS },
  erase: { start: paint(true), brush: true, paints: true, hint: "Rub out what is not the subject.", keys: BRUSH_KEYS },
};
