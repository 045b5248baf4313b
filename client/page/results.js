// Where the runs stand now: their curves, their slices and how they compare.

const resultName = (evaluation) => (evaluation ? `evaluation ${evaluation}` : "training window");

// A section about the window or one evaluation, by the reader's choice. `pick` finds what a run's result has for it.
function resultSection(id, title, runs, pick, build) {
  const found = runs.flatMap((run) => run.results.map((result) => ({ run, evaluation: result.evaluation, part: pick(result) })))
    .filter(({ part }) => part);
  if (found.length === 0) return null;
  const having = (evaluation) => found.filter((one) => one.evaluation === evaluation);
  const drawable = (evaluation) => having(evaluation).filter(({ part }) => !part.error).length;
  const choices = distinct(found.map((one) => one.evaluation)).sort((a, b) => drawable(b) - drawable(a));
  const show = (evaluation) => [
    having(evaluation).map(({ run, part }) => part.error && note(runName(run), ": ", part.error)),
    drawable(evaluation) > 0 && build(having(evaluation).filter(({ part }) => !part.error)),
  ];
  return section(id, title, ...switchable("Rows", choices, choices[0], show, resultName));
}

// Five buckets to a point, since one alone is noisy.
function calibrationPoints(buckets) {
  const size = Math.ceil(buckets.length / 20);
  const points = [];
  for (let first = 0; first < buckets.length; first += size) {
    const group = buckets.slice(first, first + size);
    const sum = (of) => group.reduce((total, bucket) => total + bucket.weight * of(bucket), 0);
    const weight = sum(() => 1);
    if (group[0].mean_prediction === null) continue;
    points.push([sum((bucket) => bucket.mean_prediction) / weight, sum((bucket) => bucket.mean_label) / weight]);
  }
  return points;
}

function curveSection(runs, task) {
  const figure = (title, subtitle, lines, options) =>
    element("figure", {}, element("h3", {}, title), note(subtitle), lineChart(lines, options));
  const diagonal = (from, to) => ({ points: [[from, from], [to, to]] });
  const pick = (result) => result.curves.find((one) => one.task === task)?.answer;
  return resultSection("curves", "ROC and calibration", runs, pick, (found) => {
    const roc = found.map(({ run, part }) => {
      const points = part.buckets.map((bucket) => [bucket.false_positive_rate, bucket.true_positive_rate]);
      return { run, points: points.length === 0 || points[0].includes(null) ? [] : [[0, 0], ...points] };
    });
    const calibration = found.map(({ run, part }) => ({ run, points: calibrationPoints(part.buckets) }));
    const predictions = calibration.flatMap((line) => line.points.map(([x]) => x));
    return [
      found.map(({ run, part }) => part.sampled_rows > 0 && note(runName(run), `: from a sample of ${whole(part.sampled_rows)} rows`)),
      styled("div", "grid",
        figure("ROC", "True positive rate by false positive rate", [...roc, diagonal(0, 1)], { xName: "false positive rate", range: [0, 1] }),
        predictions.length > 0 &&
          figure("Calibration", "Mean label by mean prediction",
            [...calibration, diagonal(Math.min(...predictions), Math.max(...predictions))], { xName: "prediction" })),
    ];
  });
}

function sliceSection(runs, task) {
  const pick = (result) => {
    const values = named(result.snapshot.tasks, task);
    return values?.slices.length > 0 && values;
  };
  return resultSection("slices", "Slices", runs, pick, (found) => {
    const all = found.flatMap(({ part }) => part.slices);
    const metrics = Object.keys(all[0].window);
    const tableOf = (column, metric) => {
      const names = distinct(all.filter((slice) => slice.column === column).map((slice) => slice.name));
      const rows = names.map((name) => {
        const slices = found.map(({ part }) => named(part.slices, name));
        const values = found.length > 1 ? slices.map((slice) => slice?.window[metric]) : metrics.map((one) => slices[0].window[one]);
        return [userText(name), whole(slices.find(Boolean).rows), ...values.map(decimal)];
      });
      return element("div", {}, table([userText(column), "rows", ...(found.length > 1 ? found.map(({ run }) => runName(run)) : metrics)], rows, 8));
    };
    const build = (metric) =>
      styled("div", found.length > 3 ? "" : "grid", distinct(all.map((slice) => slice.column)).map((column) => tableOf(column, metric)));
    return [
      found.some(({ part }) => part.omitted_slices > 0) && note("Only the largest slices of each column are here."),
      found.length > 1 ? styled("div", "block", switchable("Metric", metrics, metrics[0], build)) : build(),
    ];
  });
}

// B less A. Higher is better for AUC, and lower for NE.
function differenceCells(difference, scale) {
  if (!Number.isFinite(difference?.difference)) return [decimal(difference?.difference), ""];
  const { name, difference: change, low, high } = difference;
  if (low === null) return [signed(change), ""];
  const verdict = low > 0 || high < 0 ? (low > 0 === (name === "auc") ? "better" : "worse") : "quiet";
  const place = (value) => 0.5 + (0.47 * value) / scale;
  return [
    [styled("span", verdict, signed(change)), " ", styled("small", "quiet", `${signed(low)} to ${signed(high)}`)],
    styled("span", `meter ${verdict}`, styled("span", "zero"), mark(place(low), place(high)), mark(place(change), 0, "point")),
  ];
}

function comparisonBlock({ run, evaluation, answer }, task) {
  const heading = element("h3", {}, runName(run), " against ", runName(DATA.runs[0]), ", on ", userText(evaluation));
  if (answer.error) return styled("div", "block", heading, note("No paired comparison: ", answer.error));
  const overall = named(answer.tasks, task);
  if (!overall) return null;
  const parts = [{ ...overall, name: "all rows" }, ...overall.slices];
  const firstRows = 9;
  const metrics = overall.differences.map(({ name }) => {
    const ends = parts.slice(0, firstRows).flatMap((part) => ["low", "high"].map((end) => named(part.differences, name)?.[end] ?? 0));
    return { name, scale: Math.max(...ends.map(Math.abs)) || 1 };
  });
  const rows = parts.map((part) => [
    userText(part.name), ...metrics.flatMap(({ name, scale }) => differenceCells(named(part.differences, name), scale)), whole(part.rows),
  ]);
  const leftOut = [[answer.only_a, "only in the baseline"], [answer.only_b, "only in this run"], [overall.differing, "with another label or weight"]]
    .filter(([ids]) => ids?.count > 0).map(([ids, why]) => `${whole(ids.count)} ${why}`);
  return styled("div", "block", heading,
    note(`Examples are paired by id${answer.clustered ? ", and the intervals are clustered by key" : ""}.`,
      answer.a.step !== answer.b.step && ` This run is at step ${whole(answer.b.step)}, and the baseline at ${whole(answer.a.step)}.`,
      leftOut.length > 0 && ` Left out: ${leftOut.join(", ")}.`),
    table(["", ...metrics.flatMap(({ name }) => [`${name}, 95% interval`, ""]), "rows"], rows, firstRows));
}

function comparisonSection(runs, task) {
  if (DATA.runs.length < 2) return null;
  const blocks = runs.flatMap((run) => DATA.comparisons.filter((one) => one.run === run.name).map((one) => ({ ...one, run })))
    .map((comparison) => comparisonBlock(comparison, task)).filter(Boolean);
  return section("comparison", "Comparison", [], blocks.length > 0 ? blocks :
    note("A paired comparison needs a task with an AUC, and an evaluation of one name, with example ids, in the first run and another."));
}
