// MLflow keeps its view in the browser's storage. It is set once for each search, so what a user
// then changes stays. Left alone it opens on its GenAI view, with no metrics and no trials shown.
function firstView({ route, experiment, search }) {
  const earlier = JSON.parse(localStorage["bitnas.view"] ?? "{}");
  localStorage["bitnas.view"] = JSON.stringify({ search });
  const isNew = earlier.search !== search;
  const onEarlierList = isNew && location.hash.split("?")[1]?.includes(earlier.search);
  if (!location.hash || (onEarlierList && location.hash.includes("/runs?"))) location.hash = route;
  localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
  localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
  if (!search || !isNew) return;

  const key = `MLflowLocalStorage-1.1-ExperimentPage-["${experiment}"]-ReactComponentState`;
  const view = JSON.parse(localStorage[key] ?? "{}");
  const metrics = ["f1", "test_f1", "parameters", "latency_ms"];
  const tags = ["shipped", "outcome"];
  const columns = Object.entries({ metrics, params: ["backbone"], tags }).flatMap(([kind, names]) =>
    names.map((name) => `${kind}.\`${name}\``),
  );
  if (!earlier.search || !view.selectedColumns) {
    view.selectedColumns = [...new Set([...(view.selectedColumns ?? []), ...columns])];
  }
  view.runsExpanded = { ...view.runsExpanded, [search]: true };
  view.runsPinned = [search]; // It has no f1 of its own, so it would sort below its trials.
  localStorage[key] = JSON.stringify(view);
}

// The page cannot sort by two columns, and Compare opens on a run's first metric.
function putTheBestFirst() {
  const fetchAsGiven = window.fetch;
  window.fetch = async (address, options) => {
    if (/\/runs\/search$/.test(address) && options?.body?.includes("mlflow.parentRunId")) {
      const query = JSON.parse(options.body);
      // "winner" sorts above "in the ensemble", and need not have the highest F1.
      if (query.order_by?.[0] === "metrics.`f1` DESC") query.order_by.unshift("tags.shipped DESC");
      options = { ...options, body: JSON.stringify(query) };
    }
    const response = await fetchAsGiven(address, options);
    if (!response.ok || !/\/runs\/(get|search)\b/.test(response.url)) return response;
    const content = await response.json();
    const isF1 = (metric) => ["f1", "test_f1"].includes(metric.key);
    for (const run of content.runs ?? [content.run]) {
      run?.data?.metrics?.sort((a, b) => isF1(b) - isF1(a));
    }
    return Response.json(content);
  };
}
