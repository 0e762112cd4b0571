const MAX_CHARTS_AT_ONCE = 12;

/** @param {string} title */
function card(title, className, ...children) {
  return element("div", { className: `card ${className}` }, title && element("h3", {}, title), ...children);
}

function pageCard(page, className = "") {
  return card(
    page.heading,
    className,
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

/** Many charts are shown one at a time. */
function chartsNode(charts) {
  if (charts.length <= MAX_CHARTS_AT_ONCE) {
    return element("div", { className: "charts" }, ...charts.map((chart) => card(chart.title, chart.type, chartNode(chart))));
  }
  const shown = element("div", {});
  const onchange = () => shown.replaceChildren(chartNode(charts[select.selectedIndex]));
  const select = element("select", { onchange, ariaLabel: "Chart" }, ...charts.map((chart) => element("option", {}, chart.title)));
  onchange();
  return card("", "", select, shown);
}

function runTitle(run) {
  return [run.model, run.kind].filter(Boolean).join(": ");
}

function runSection(run) {
  const facts = run.machine.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  return element(
    "section",
    { id: `run-${run.id}` },
    element("h2", {}, runTitle(run)),
    element("p", { className: "faint" }, [run.device, run.started.replace("T", " ").replace("Z", " UTC")].filter(Boolean).join("; ")),
    run.busy.length > 0 && card("", "alarm", ...run.busy.map(noteNode)),
    run.answer.length > 0 && card("", "answer", ...run.answer.map(noteNode)),
    ...run.verdicts.map((page) => pageCard(page, "verdict")),
    run.advice.length > 0 && card("Advice", "advice", ...run.advice.map(noteNode)),
    ...run.lead.map((page) => pageCard(page)),
    chartsNode(run.charts),
    ...run.pages.map((page) => pageCard(page)),
    run.failures.length > 0 && failuresCard(run.failures),
    card(`Run ${run.id}`, "", element("pre", { className: "typed" }, run.typed), facts.length > 0 && element("dl", {}, ...facts)),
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
  if (runs.length === 1) document.title = `${runTitle(runs[0])}, by llm-dyno`;
  const links = runs.map((run) => element("a", { href: `#run-${run.id}` }, run.kind));
  if (histories.length > 0) links.push(element("a", { href: "#history" }, "history"));
  const onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
  document.body.append(
    element("header", {}, element("h1", {}, "llm-dyno"), ...(links.length > 1 ? links : []), element("button", { onclick }, "Light or dark")),
    element("main", {}, ...runs.map(runSection), histories.length > 0 && historySection(histories)),
  );
}

showReport(JSON.parse(document.getElementById("data").textContent));
