// Puts the page together from DATA, which page_data.cc writes. Names with capitals are the protocol's messages, as
// proto/json/message_json.h gives them. A part marked ! may be {error} instead.
//
//   DATA:    {made, tasks, omitted_tasks, runs, comparisons: [{run, evaluation, answer: CompareEvaluationsResponse!}]}
//   run:     {name, ranks, tags: [Tag], history: {series, spikes}!, evaluations: [{name, series}]!, results}
//   series:  {steps, rows, columns: [{task, name, values}]}
//   spike:   {task, spike: Spike, explanation: ExplainChangeResponse! or null}
//   result:  {evaluation: "" for the window, snapshot: Snapshot!, curves: [{task, answer: GetCurvesResponse!}]}

const COLOURS = ["#3573e0", "#e8801a", "#1fa178", "#b455c9", "#d64560", "#25a3c4", "#9a8324", "#7a869a"];

const tagText = (tag) => String(tag?.text ?? tag?.number ?? tag?.flag ?? "–");

function runSection(task) {
  const { runs } = DATA;
  const tagOf = (run, name) => tagText(named(run.tags, name));
  const tags = distinct(runs.flatMap((run) => run.tags.map((tag) => tag.name)));
  const common = tags.filter((name) => runs.every((run) => tagOf(run, name) === tagOf(runs[0], name)));
  const columns = tags.length > 4 ? tags.filter((name) => !common.includes(name)) : tags;

  // The AUC and NE, or else the first two values, of the window and of the evaluations.
  const snapshotOf = (run, evaluation) => run.results.find((one) => one.evaluation === evaluation)?.snapshot;
  const valuesOf = (run, evaluation) => named(snapshotOf(run, evaluation)?.tasks, task)?.window ?? {};
  const evaluations = distinct(["", ...runs.flatMap((run) => run.results.map((one) => one.evaluation))]).slice(0, 3);
  const values = evaluations.flatMap((evaluation) => {
    const metrics = distinct(runs.flatMap((run) => Object.keys(valuesOf(run, evaluation))));
    const usual = ["auc", "ne"].filter((metric) => metrics.includes(metric));
    return (usual.length > 0 ? usual : metrics.slice(0, 2)).map((metric) => ({ evaluation, metric }));
  });

  const rows = runs.map((run) => {
    const onchange = () => {
      run.hidden = !run.hidden;
      showCharts(task);
    };
    const box = element("input", { type: "checkbox", checked: !run.hidden, onchange, style: { accentColor: run.colour } });
    return [
      element("label", {}, runs.length > 1 ? [box, userText(run.name)] : runName(run)),
      ...columns.map((name) => userText(tagOf(run, name))),
      ...values.map(({ evaluation, metric }) => decimal(valuesOf(run, evaluation)[metric])),
      whole(snapshotOf(run, "")?.step), whole(snapshotOf(run, "")?.rows), whole(run.ranks || null),
    ];
  });
  const warnings = runs.flatMap((run) => run.results.map(({ evaluation, snapshot }) => {
    const problem = snapshot.error || snapshot.outdated || (snapshot.incomplete && "some rows are missing");
    return problem && element("p", {}, runName(run), ", ", userText(resultName(evaluation)), ": ", styled("span", "worse", problem));
  }));
  const headings = values.map(({ evaluation, metric }) => userText(`${evaluation || "window"} ${metric}`));
  return section("runs", runs.length > 1 ? "Runs" : "Run", [],
    table(["run", ...columns.map(userText), ...headings, "step", "rows", "ranks"], rows),
    tags.length > 4 && common.length > 0 &&
      element("details", {}, styled("summary", "quiet", runs.length > 1 ? "Tags that all runs share" : "Tags"),
        table(["tag", "value"], common.map((name) => [userText(name), userText(tagOf(runs[0], name))]))),
    warnings);
}

function showCharts(task) {
  const runs = DATA.runs.filter((run) => !run.hidden);
  const parts = [trainingSections, evaluationSection, comparisonSection, curveSection, sliceSection];
  document.getElementById("charts").replaceWith(element("div", { id: "charts" }, parts.map((part) => part(runs, task))));
  drawCharts();
}

function showTask(task) {
  document.querySelector("main").replaceChildren(runSection(task), element("div", { id: "charts" }));
  showCharts(task);
}

DATA.runs.forEach((run, index) => (run.colour = COLOURS[index] ?? `hsl(${(index * 137) % 360}, 55%, 50%)`));
const title = DATA.runs.length > 3 ? `${DATA.runs[0].name} and ${DATA.runs.length - 1} more runs` : DATA.runs.map((run) => run.name).join(", ");
document.title = `${title} · recmeter`;
document.querySelector("h1").append(title);
document.getElementById("made").append(`recmeter report, ${DATA.made}`,
  DATA.omitted_tasks > 0 ? `. ${whole(DATA.omitted_tasks)} more tasks are left out; --task chooses` : "");
if (DATA.tasks.length > 1) {
  document.getElementById("tasks").append(styled("label", "controls", "task", chooser("Task", DATA.tasks, DATA.tasks[0], showTask)));
}
showTask(DATA.tasks[0]);
