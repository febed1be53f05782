// A browser's first visit would otherwise open the assistant's panel, and the GenAI mode.
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';

// MLflow copies a saved view's search into the address, and loads no view for an address that has
// a search. So that reload and Back keep a leaderboard's columns, take an unchanged search out.
function keepLeaderboard() {
  const [route, search] = location.hash.split("?");
  const query = new URLSearchParams(search);
  const unchanged = {
    viewStateShareKey: /./,
    searchFilter: /^tags.`sweep.summary` = '\w+'$/,
    orderByKey: /^metrics.`rank`$/,
    orderByAsc: /^true$/,
    startTime: /^ALL$/,
    lifecycleFilter: /^Active$/,
  };
  if (Object.entries(unchanged).every(([name, value]) => value.test(query.get(name) ?? ""))) {
    const kept = ["viewStateShareKey", "workflowType", "compareRunsMode"];
    const rest = new URLSearchParams([...query].filter(([name]) => kept.includes(name)));
    history.replaceState(history.state, "", `${route}?${rest}`);
  }
}
keepLeaderboard();
addEventListener("popstate", keepLeaderboard);
