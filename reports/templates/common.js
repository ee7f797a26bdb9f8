"use strict";
const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const collator = new Intl.Collator("en", { numeric: true });
const thousands = number => number.toLocaleString("en");

// Everything from a history goes in as a text node, never as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Gives each cell its column's title, which it shows where the table becomes cards.
function titleCells(table) {
  const titles = [...table.tHead?.rows[0].cells ?? []].map(cell => cell.textContent);
  for (const row of table.tBodies[0].rows) {
    for (const cell of row.cells) if (titles[cell.cellIndex]) cell.dataset.title = titles[cell.cellIndex];
  }
}
document.querySelectorAll("table.cards").forEach(titleCells);

// A browser does not follow a link to a local file from a page that is served. Such a page gives the path as text.
function spellOutFileLinks(within) {
  if (location.protocol === "file:") return;
  for (const link of within.querySelectorAll('a[href^="file:"]')) {
    const path = decodeURIComponent(link.pathname);
    link.replaceWith(path.endsWith("/") ? element("code", {}, path) : element("span", { title: path }, link.textContent));
  }
}
spellOutFileLinks(document);

// What the reader has chosen lives in the address, so that a reload, Back and a copied link all show the same.
const addressState = () => new URLSearchParams(location.search);

// Fields that are null are left out.
function addressFor(state, fragment = location.hash) {
  const address = new URL(location.href);
  address.search = new URLSearchParams(Object.entries(state).filter(([, value]) => value !== null));
  address.hash = fragment;
  return address;
}

// Browsers refuse a page that changes its address very often, as a held key would. The page itself goes on.
function saveAddress(address, method = "replaceState") {
  try {
    history[method](null, "", address);
  } catch (refusal) {
    if (refusal.name !== "SecurityError") throw refusal;
  }
}
