/** @param {string} title */
function card(title, className, ...children) {
  return element("div", { className: `card ${className}` }, title && element("h3", {}, title), ...children);
}

function pageCard(page) {
  return card(
    page.heading,
    "",
    page.subheading && element("p", { className: "faint" }, page.subheading),
    page.rows.length > 0 && tableNode(page),
    element("div", { className: "faint" }, ...page.notes.map(noteNode)),
  );
}

function failureNode({ where, status, reason, file, tail }) {
  return element(
    "details",
    {},
    element("summary", {}, `${where}: `, element("span", { className: "alarm" }, status)),
    noteNode(reason),
    file && element("p", { className: "faint" }, tail ? `The end of ${file}` : `The log is ${file}`),
    tail && element("pre", {}, tail),
  );
}

function failuresCard(failures) {
  const list = element("div", {});
  const pager = paged(list, failureNode);
  pager.show(failures);
  return card("What did not run", "failures", list, pager.button);
}

function runSection(run) {
  const facts = run.machine.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  return element(
    "section",
    { id: `run-${run.id}` },
    element("h2", {}, [run.kind, run.device].filter(Boolean).join(" on ")),
    element("p", { className: "faint" }, `${run.started.replace("T", " ").replace("Z", " UTC")}, run ${run.id}`),
    element("pre", { className: "typed" }, run.typed),
    run.advice.length > 0 && card("Advice", "advice", ...run.advice.map(noteNode)),
    element("div", { className: "charts" }, ...run.charts.map((chart) => card(chart.title, chart.type, chartNode(chart)))),
    ...run.pages.map(pageCard),
    run.failures.length > 0 && failuresCard(run.failures),
    facts.length > 0 && card("The machine", "", element("dl", {}, ...facts)),
  );
}

/** Tests with a regression come first. */
function historySection(histories) {
  const regressions = (history) => history.points.filter((point) => point.regression);
  histories.sort((left, right) => regressions(right).length - regressions(left).length);
  const shown = element("div", {});
  const onchange = () => {
    const history = histories[select.selectedIndex];
    const notes = regressions(history).map((point) => element("p", { className: "alarm" }, `Run ${point.id}: ${point.regression}.`));
    shown.replaceChildren(chartNode(history), ...notes);
  };
  const options = histories.map((history) => element("option", {}, (regressions(history).length > 0 ? "Regressed: " : "") + history.title));
  const select = element("select", { onchange, ariaLabel: "Test" }, ...options);
  onchange();
  return element("section", { id: "history" }, element("h2", {}, "History"), card("", "", select, shown));
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  for (const [canvas, chart] of drawnCharts) {
    if (canvas.isConnected) drawChart(canvas, chart);
  }
}

function showReport({ runs, histories }) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  setTheme(prefersDark.matches);
  const links = runs.map((run) => element("a", { href: `#run-${run.id}` }, run.kind));
  if (histories.length > 0) links.push(element("a", { href: "#history" }, "history"));
  const onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
  document.body.append(
    element("header", {}, element("h1", {}, "llm-dyno"), ...(links.length > 1 ? links : []), element("button", { onclick }, "Light or dark")),
    element("main", {}, ...runs.map(runSection), histories.length > 0 && historySection(histories)),
  );
}

showReport(JSON.parse(document.getElementById("data").textContent));
