// MLflow keeps its view in the browser's storage. These are defaults: what a user has set stays.
// Left alone it opens on its GenAI view, with a chat panel, no metrics and the trials folded away.
function firstView(route, experiment, run) {
  location.hash ||= route;
  localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
  localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
  if (!run) return;
  const key = `MLflowLocalStorage-1.1-ExperimentPage-["${experiment}"]-ReactComponentState`;
  const view = JSON.parse(localStorage[key] ?? "{}");
  const metrics = ["f1", "test_f1", "parameters"].map((name) => `metrics.\`${name}\``);
  view.selectedColumns ??= [...metrics, "tags.`outcome`"];
  if (!(run in (view.runsExpanded ?? {}))) {
    view.runsExpanded = { ...view.runsExpanded, [run]: true };
    // The search has no f1 of its own, so it would sort below all of its trials.
    view.runsPinned = [run, ...(view.runsPinned ?? [])];
  }
  localStorage[key] = JSON.stringify(view);
}
