"use strict";

const PAGE_LENGTH = 48;
const METHODS = {
  crop: "Cropped, not altered",
  carve: "Altered: squeezed, nothing painted",
  extend: "Altered: margins added",
  retarget: "Altered: squeezed and partly painted",
};
const VIEWS = {
  flagged: (card) => card.error || card.review.length,
  altered: (card) => !card.error && card.method !== "crop",
  all: () => true,
};

const byId = (id) => document.getElementById(id);
const cards = JSON.parse(byId("cards").textContent);
const [filters, grid, viewer] = ["filters", "grid", "viewer"].map(byId);
let matches = [];
let page = 0;
let viewed = 0;

const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => (share > 0 && share < 0.01 ? "under 1%" : `${Math.round(share * 100)}%`);
const resultsIn = (some) => some.reduce((sum, card) => sum + card.targets.length, 0);
const searchable = (text) => text.normalize().toLowerCase();
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

// A picture is whole once something follows it; until then the file is still being read.
function withPicture(index, use) {
  const holder = byId(`p${index}`);
  if (holder?.nextSibling) use(`data:image/webp;base64,${holder.textContent}`);
  else if (document.readyState === "loading") setTimeout(withPicture, 50, index, use);
}

function position(node, [x0, y0, x1, y1], [width, height]) {
  const shares = { left: x0 / width, top: y0 / height, width: (x1 - x0) / width, height: (y1 - y0) / height };
  for (const [side, share] of Object.entries(shares)) node.style[side] = `${share * 100}%`;
}

function drawFrame(frame, index, size) {
  const image = frame.querySelector("img");
  if (size) frame.style.setProperty("--ratio", size[0] / size[1]);
  withPicture(index, (address) => (image.src = address));
  return image;
}

function drawSource(frame, card) {
  if (card.source === null) return frame.remove();
  const image = drawFrame(frame, card.source, card.source_size);
  if (card.box) return position(frame.querySelector(".box"), card.box, card.source_size);
  frame.querySelector(".box").remove();
  image.onload = () => frame.style.setProperty("--ratio", image.naturalWidth / image.naturalHeight);
}

function drawResult(frame, card) {
  const index = card.picture ?? (card.method === "crop" ? card.source : null);
  if (index === null) return frame.remove();
  const image = drawFrame(frame, index, card.size);
  if (card.picture === null) {
    const [[x0, y0, x1, y1], [width, height]] = [card.box, card.source_size];
    position(image, [-x0, -y0, width - x0, height - y0], [x1 - x0, y1 - y0]);
  }
  if (card.painted !== null) {
    withPicture(card.painted, (address) => frame.style.setProperty("--stencil", `url(${address})`));
  }
}

function facts(card) {
  return [
    card.size.join(" × "),
    card.subject_kept !== null && `${percent(card.subject_kept)} of the subject kept`,
    card.invented && `${percent(card.invented)} painted`,
    `from ${card.input}`,
  ].filter(Boolean);
}

function drawCard(card) {
  const article = byId("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => article.querySelector(selector);
  const name = card.output ?? card.input;
  part("a").textContent = name;
  if (card.link) Object.assign(part("a"), { href: card.link, title: "Open the full result" });
  part(".targets").textContent = card.targets.join(", ");
  part(".reasons").append(...card.review.map((reason) => element("li", reason)));
  if (card.error) {
    part(".error").textContent = `Failed: ${card.error}`;
  } else {
    part(".method").textContent = METHODS[card.method];
    part(".method").classList.toggle("altered", VIEWS.altered(card));
    part(".facts").textContent = facts(card).join(" · ");
  }
  part(".pair").ariaLabel = `Look closer at ${name}`;
  drawSource(part(".source"), card);
  drawResult(part(".result"), card);
  if (!part(".frame")) part(".pair").remove();
  return article;
}

function showPage(wanted) {
  page = wanted;
  const start = page * PAGE_LENGTH;
  const articles = matches.slice(start, start + PAGE_LENGTH).map(drawCard);
  articles.forEach((article, i) => {
    article.querySelector(".pair")?.addEventListener("click", () => view(start + i));
  });
  grid.replaceChildren(...articles);
  const last = Math.ceil(matches.length / PAGE_LENGTH) - 1;
  byId("range").textContent = last < 0 ? "No results match" : `Page ${page + 1} of ${last + 1}`;
  byId("earlier").disabled = page === 0;
  byId("later").disabled = page >= last;
}

function turnPage(step) {
  if (byId(step < 0 ? "earlier" : "later").disabled) return;
  showPage(page + step);
  grid.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function view(index) {
  const card = matches[index];
  if (!card) return;
  viewed = index;
  const article = drawCard(card);
  article.querySelector(".pair")?.toggleAttribute("disabled");
  // The real file takes the preview's place, unless the report has been moved away from it.
  const full = Object.assign(new Image(), { alt: "Result" });
  full.onload = () => article.querySelector(".result img")?.replaceWith(full);
  if (card.link) full.src = card.link;
  byId("enlarged").replaceChildren(article);
  byId("place").textContent = `${number(index + 1)} of ${number(matches.length)}`;
  if (!viewer.open) viewer.showModal();
  if (!viewer.contains(document.activeElement)) byId("forward").focus();
}

function returnToGrid() {
  const wanted = Math.floor(viewed / PAGE_LENGTH);
  if (wanted !== page) showPage(wanted);
  grid.children[viewed % PAGE_LENGTH].querySelector(".pair")?.focus();
}

function applyFilters() {
  const { view, shape, reason, query } = Object.fromEntries(new FormData(filters));
  const sought = searchable(query.trim());
  const found = cards.filter(
    (card) =>
      (!shape || card.targets.includes(shape)) &&
      (!reason || card.review.includes(reason)) &&
      (!sought || searchable(`${card.input}\n${card.output ?? ""}`).includes(sought)),
  );
  for (const radio of filters.elements.view) {
    const some = found.filter(VIEWS[radio.value]);
    radio.nextElementSibling.textContent = number(shape ? some.length : resultsIn(some));
  }
  matches = found.filter(VIEWS[view]);
  showPage(0);
  scrollTo(0, Math.min(scrollY, document.querySelector("header").offsetHeight));
}

function markPainted(marked) {
  document.body.classList.toggle("unmarked", !marked);
  for (const box of document.querySelectorAll(".marks")) box.checked = marked;
}

function offer(select, values) {
  for (const value of [...new Set(values)].sort()) select.add(new Option(value, value));
  select.hidden = select.length === 1;
}

function summarise() {
  const [flagged, altered, all] = Object.values(VIEWS).map((test) => resultsIn(cards.filter(test)));
  const failed = resultsIn(cards.filter((card) => card.error));
  const photos = new Set(cards.map((card) => card.input)).size;
  byId("headline").textContent = flagged ? `${counted(flagged, "result")} to look at` : "Nothing was flagged";
  byId("summary").textContent =
    `${counted(all, "result")} from ${counted(photos, "photo")}: ${number(all - altered - failed)} only cropped, ` +
    `${number(altered)} altered, ${number(failed)} failed.`;
  filters.elements.view.value = flagged ? "flagged" : "all";
}

function onKey(event) {
  const typing = event.target.matches("[type=search], select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && viewer.open) view(viewed + step);
  else if (step && !filters.contains(event.target)) turnPage(step);
  else if (event.key.toLowerCase() === "p") markPainted(document.body.classList.contains("unmarked"));
  else if (event.key === "/") filters.elements.query.focus();
  else return;
  event.preventDefault();
}

document.onkeydown = onKey;
document.oninput = ({ target }) => (target.matches(".marks") ? markPainted(target.checked) : applyFilters());
filters.onsubmit = (event) => event.preventDefault();
viewer.onclose = returnToGrid;
byId("earlier").onclick = () => turnPage(-1);
byId("later").onclick = () => turnPage(1);
byId("back").onclick = () => view(viewed - 1);
byId("forward").onclick = () => view(viewed + 1);
byId("close").onclick = () => viewer.close();

offer(filters.elements.shape, cards.flatMap((card) => card.targets));
offer(filters.elements.reason, cards.flatMap((card) => card.review));
summarise();
applyFilters();
