// The choice of reducer, and the tooltips. Without scripts, the page shows every reducer.
"use strict";

const NOT_DRAWN = 0xffff;
const MAX_DISTANCE = 24; // CSS pixels between the pointer and a point
const CROSS_RADIUS = 4; // within which a cross is preferred to the points that it covers

function describeSample({ names, rows, isSpreadsheet, classes, labels, predicted, column }, index) {
  const numbering = isSpreadsheet ? "as numbered in a spreadsheet" : "counted from 1";
  const lines = [
    names?.[index],
    rows ? `row ${rows[index]}, ${numbering}` : `sample ${index + 1}`,
    `true: ${classes[labels[index]]}`,
    predicted[index] !== null && `predicted: ${classes[predicted[index]]}`,
    column && `${column.name}: ${column.values[column.codes[index]]}`,
  ];
  return lines.filter(Boolean).join("\n");
}

function findNearestSample(positions, samples, box, event) {
  let nearest = null;
  for (let index = 0; index < samples.labels.length; index++) {
    if (positions.getUint16(4 * index) === NOT_DRAWN) continue;
    const x = (positions.getUint16(4 * index) / (NOT_DRAWN - 1)) * box.width;
    const y = (positions.getUint16(4 * index + 2) / (NOT_DRAWN - 1)) * box.height;
    let distance = Math.hypot(box.left + x - event.clientX, box.top + y - event.clientY);
    const isCross = samples.labels[index] !== samples.predicted[index];
    if (isCross && distance < CROSS_RADIUS) distance -= CROSS_RADIUS;
    if (distance < (nearest ? nearest.distance : MAX_DISTANCE)) nearest = { index, x, y, distance };
  }
  return nearest;
}

function addTooltip(image, samples) {
  const bytes = Uint8Array.from(atob(image.dataset.positions), (byte) => byte.charCodeAt(0));
  const positions = new DataView(bytes.buffer);
  const [cursor, tooltip] = ["cursor", "tooltip"].map((className) =>
    Object.assign(document.createElement("div"), { className, hidden: true }),
  );
  tooltip.setAttribute("role", "status");
  image.closest("figure").append(cursor, tooltip);

  function hideTooltip() {
    cursor.hidden = tooltip.hidden = true;
  }

  function showTooltip(event) {
    const box = image.getBoundingClientRect();
    const sample = findNearestSample(positions, samples, box, event);
    if (!sample) return hideTooltip();
    cursor.hidden = tooltip.hidden = false;
    tooltip.textContent = describeSample(samples, sample.index);
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const left = Math.max(0, Math.min(sample.x - width / 2, box.width - width));
    const top = sample.y > height + 14 ? sample.y - height - 14 : sample.y + 14;
    Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
    Object.assign(cursor.style, { left: `${sample.x}px`, top: `${sample.y}px` });
  }

  image.addEventListener("pointermove", showTooltip);
  image.addEventListener("pointerdown", showTooltip);
  image.addEventListener("pointercancel", hideTooltip); // the touch became a scroll
  image.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hideTooltip());
  document.addEventListener("pointerdown", (event) => event.target === image || hideTooltip());
}

for (const section of document.querySelectorAll(".samples")) {
  const samples = JSON.parse(section.querySelector("script").textContent);
  section.querySelectorAll("img[data-positions]").forEach((image) => addTooltip(image, samples));
}

for (const section of document.querySelectorAll(".scores")) {
  const buttons = section.querySelectorAll(".reducers button");
  const selectReducer = (selected) =>
    section.querySelectorAll(".gallery").forEach((gallery, index) => {
      gallery.classList.toggle("unselected", index !== selected);
      buttons[index].setAttribute("aria-pressed", index === selected);
    });
  buttons.forEach((button, index) => button.addEventListener("click", () => selectReducer(index)));
  selectReducer(0);
  section.querySelector(".reducers").hidden = false;
}
