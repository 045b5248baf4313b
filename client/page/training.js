// What happened along the steps: the curves, the spikes and the evaluations.

const spikesOf = (runs, task) =>
  runs.flatMap((run) => (run.history.spikes ?? []).filter((one) => one.task === task).map((one) => ({ ...one, run })));

// Those of `wanted` that there are, or else the first ones.
function firstChoices(names, wanted, count) {
  const found = wanted.filter((name) => names.includes(name));
  return (found.length > 1 ? found : distinct([...found, ...names.filter((name) => name.startsWith("window."))])).slice(0, count);
}

function trainingSections(runs, task) {
  const errors = runs.filter((run) => run.history.error).map((run) => note(runName(run), ": ", run.history.error));
  const recorded = runs.filter((run) => run.history.series?.steps.length);
  const byStep = recorded.every((run) => !run.history.series.steps.includes(null));
  const sources = recorded.map((run) => ({ run, series: run.history.series, xs: run.history.series[byStep ? "steps" : "rows"] }));
  const names = columnNames(sources, task).filter((name) => name !== "interval.worst_step");
  if (names.length === 0) return errors.length > 0 && section("training", "Training", [], errors);

  const spikes = spikesOf(runs, task);
  const zoom = new Zoom(byStep ? "steps" : "rows");
  const bands = byStep ? spikes.map(({ spike }) => [spike.first_step - 1, spike.last_step]) : [];
  const figures = firstChoices(names, ["interval.ne", "window.auc", "window.ne", "interval.calibration"], 4).map((name) =>
    seriesFigure(sources, task, names, name, { xName: byStep ? "step" : "rows", zoom, bands }));
  const training = section("training", "Training", zoom.controls,
    note("An interval is the rows since the previous point, and the window the latest rows. Drag across a chart to zoom.",
      bands.length > 0 && " Spikes are shaded."),
    errors, styled("div", "grid", figures));
  const show = ({ first_step, last_step }) => {
    const margin = 2 * (last_step - first_step + 1) + 10;
    zoom.set([Math.max(first_step - margin, zoom.extremes[0]), Math.min(last_step + margin, zoom.extremes[1])]);
    training.scrollIntoView();
  };
  return [training, names.includes("interval.ne") && spikeSection(spikes, byStep && show)];
}

function spikeSection(spikes, show) {
  const explained = spikes.filter((one) => one.explanation);
  return section("spikes", "Spikes", [],
    spikes.length === 0 && note("NE has no spike."),
    spikes.length > explained.length && note(`Each run's worst, of ${spikes.length} in all.`),
    explained.length > 0 && styled("div", "grid", explained.map((one) => spikeCard(one, show))));
}

function spikeCard({ run, task, spike, explanation }, show) {
  const found = named(explanation.tasks, task);
  const effects = { worse: "got worse", better: "got better", mix: "changed weight" };
  const detailOf = (cause) =>
    cause.effect === "mix"
      ? `${percent(cause.weight_before)} → ${percent(cause.weight_after)} of the rows`
      : [cause.metric, " ", decimal(cause[cause.metric]?.before), " → ", decimal(cause[cause.metric]?.after)];
  const causes = (found?.causes ?? []).map((cause) => [
    userText(cause.name),
    [styled("span", "meter worse", mark(0, cause.share)), " ", percent(cause.share)],
    [effects[cause.effect], " ", styled("small", "quiet", detailOf(cause))],
  ]);
  const steps = spike.first_step === spike.last_step ? "step" : `steps ${whole(spike.first_step)} to`;
  return element("article", {},
    styled("div", "bar",
      element("h3", {}, runName(run), `, ${steps} ${whole(spike.last_step)}`),
      show && element("button", { onclick: () => show(spike) }, "Zoom")),
    element("p", {}, `NE rose from ${decimal(spike.ne_before)} to `, styled("span", "worse", decimal(spike.ne)),
      spike.ongoing && " and has not come down", "."),
    causes.length > 0 ? table(["cause", "share", "effect"], causes, 5) : note(found?.summary ?? explanation.error));
}

function evaluationSection(runs, task) {
  const errors = runs.filter((run) => run.evaluations.error).map((run) => note(runName(run), ": ", run.evaluations.error));
  const listed = runs.filter((run) => !run.evaluations.error);
  const sourcesOf = (name) =>
    listed.flatMap((run) => run.evaluations.filter((one) => one.name === name).map(({ series }) => ({ run, series })));
  const names = distinct(listed.flatMap((run) => run.evaluations.map((one) => one.name)))
    .filter((name) => columnNames(sourcesOf(name), task).length > 0);
  if (names.length === 0) return errors.length > 0 && section("evaluations", "Evaluations", [], errors);

  const metricOf = (column) => column.replace("window.", "");
  const build = (name) => {
    const sources = sourcesOf(name);
    const byStep = sources.every(({ series }) => !series.steps.includes(null) && distinct(series.steps).length === series.steps.length);
    for (const source of sources) source.xs = source.series.steps.map((step, index) => (byStep ? step : index + 1));
    const columns = columnNames(sources, task);
    const shown = firstChoices(columns, ["window.auc", "window.ne", "window.log_loss", "window.calibration"], 4);
    const latest = sources.map(({ run, series }) => [
      runName(run), whole(series.steps.at(-1)), whole(series.rows.at(-1)),
      ...shown.map((column) => decimal(series.columns.find((one) => one.task === task && one.name === column)?.values.at(-1))),
    ]);
    const options = { xName: byStep ? "step" : "evaluation", zoom: new Zoom("") };
    return [
      sources.some(({ xs }) => xs.length > 1) && [
        !byStep && note("In the order in which they were made, since they lack distinct steps."),
        styled("div", "grid", shown.slice(0, 2).map((column) => seriesFigure(sources, task, columns, column, options, metricOf))),
      ],
      table(["latest", "step", "rows", ...shown.map((column) => userText(metricOf(column)))], latest),
    ];
  };
  const [control, content] = switchable("Evaluation", names, names.find((name) => name.startsWith("val")) ?? names[0], build);
  return section("evaluations", "Evaluations", control, errors, content);
}
