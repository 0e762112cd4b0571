"use strict";

const ROWS_AT_ONCE = 100;
const MAX_FILTER_CHOICES = 300;
const BYTE_UNITS = { KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 };

/**
 * Every node is made here, and a string among the children becomes text, never markup.
 * @param {string} tag
 * @param {object} properties
 * @param {...(Node|string|false)} children
 */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** A note's later lines are quoted output. @param {string} note */
function noteNode(note) {
  const [first, ...rest] = note.split("\n");
  return element("div", {}, element("p", {}, first), rest.length > 0 && element("pre", {}, rest.join("\n")));
}

/** Gives NaN unless the cell starts with a number. @param {string} cell */
function cellNumber(cell = "") {
  return parseFloat(cell) * (BYTE_UNITS[cell.split(" ")[1]] ?? 1);
}

/** Cells without a number go last, whichever way the column is sorted. */
function compareCells(left, right, isNumeric, direction) {
  if (!isNumeric) return direction * (left ?? "").localeCompare(right ?? "", "en", { numeric: true });
  const [first, second] = [cellNumber(left), cellNumber(right)];
  return isNaN(first) || isNaN(second) ? isNaN(first) - isNaN(second) : direction * (first - second);
}

/** Appends `items` to `target` a hundred at a time, so that thousands open at once. */
function paged(target, makeNode) {
  let items = [];
  const showMore = () => {
    const shown = target.children.length;
    target.append(...items.slice(shown, shown + ROWS_AT_ONCE).map(makeNode));
    button.hidden = target.children.length === items.length;
    button.textContent = `Show more (${items.length - target.children.length} left)`;
  };
  const button = element("button", { className: "more", onclick: showMore });
  const show = (latest) => {
    items = latest;
    target.replaceChildren();
    showMore();
  };
  return { button, show };
}

function rowNode(columns, row) {
  const winner = columns.at(-1).title === "winner" ? row.at(-1).replace(/ \+\d+%( \(close\))?$/, "") : null;
  const cells = row.map((text, index) => {
    const runsOn = index === row.length - 1 && row.length < columns.length;
    const cell = element("td", { colSpan: runsOn ? columns.length - index : 1 }, text);
    const isFigure = columns[index].numeric && !runsOn;
    cell.classList.toggle("numeric", isFigure);
    cell.classList.toggle("best", isFigure && columns[index].title === winner);
    cell.classList.toggle("alarm", text === "slower" || (winner !== null && isFigure && /^[a-z]/.test(text)));
    return cell;
  });
  return element("tr", {}, ...cells);
}

/** Makes a drop-down filter for each key column whose values repeat. */
function columnFilters(page, onchange) {
  return page.columns.slice(0, page.key_columns).flatMap((column, index) => {
    const values = [...new Set(page.rows.map((row) => row[index]))].sort();
    if (values.length < 2 || values.length === page.rows.length || values.length > MAX_FILTER_CHOICES) return [];
    const options = [`Any ${column.title}`, ...values].map((text) => element("option", {}, text));
    const select = element("select", { onchange, ariaLabel: column.title }, ...options);
    return [{ select, admits: (row) => select.selectedIndex === 0 || row[index] === values[select.selectedIndex - 1] }];
  });
}

function tableNode(page) {
  const body = element("tbody", {});
  const pager = paged(body, (row) => rowNode(page.columns, row));
  const count = element("span", { className: "faint count" });
  let rows = page.rows;
  const refresh = () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const kept = rows.filter(
      (row) =>
        filters.every((filter) => filter.admits(row)) &&
        words.every((word) => row.some((cell) => cell.toLowerCase().includes(word))),
    );
    count.textContent = `${kept.length} of ${rows.length} rows`;
    pager.show(kept);
  };
  const search = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter", oninput: refresh });
  const filters = columnFilters(page, refresh);
  const heads = page.columns.map((column, index) => {
    const onclick = () => {
      const direction = heads[index].ariaSort === "ascending" ? -1 : 1;
      for (const head of heads) head.ariaSort = null;
      heads[index].ariaSort = direction === 1 ? "ascending" : "descending";
      rows = [...rows].sort((left, right) => compareCells(left[index], right[index], column.numeric, direction));
      refresh();
    };
    const button = element("button", { onclick }, element("span", {}, column.title), element("small", {}, column.unit));
    return element("th", { scope: "col", className: column.numeric ? "numeric" : "" }, button);
  });
  refresh();
  const hasFilters = page.rows.length > 12 || page.columns.at(-1).title === "winner";
  return element(
    "div",
    {},
    hasFilters && element("div", { className: "filters" }, search, ...filters.map((filter) => filter.select), count),
    element("div", { className: "scroller" }, element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body)),
    pager.button,
  );
}
