// The thresholds that the decisions give, and the counts and plots of the folder.

import { $, fillList, fillSelect, fillTable, setText, showError } from "../dom.js";
import { causeOfFailure, download, getJson, url } from "../requests.js";
import { POLL_MS, showProgress } from "../progress.js";

export function setUpSurvey() {
  let poll;
  let latest = 0;

  function query() {
    const given = Object.fromEntries(new FormData($("survey-options")));
    return { ...given, precision: given.precision / 100, validated: "validated" in given };
  }

  async function refresh() {
    const [turn, asked] = [++latest, query()];
    clearTimeout(poll);
    setText($("survey-status"), "Counting…");
    try {
      const survey = await getJson("/survey", asked);
      if (turn !== latest) return;
      showError("");
      showProgress(survey);
      $("survey-results").hidden = !survey.counts;
      if (survey.counts) showSurvey(survey, asked);
      if (survey.searching && !$("survey-page").hidden) poll = setTimeout(refresh, 5 * POLL_MS);
    } catch (error) {
      if (turn !== latest) return;
      $("survey-results").hidden = true;
      showError(error.message);
    }
    setText($("survey-status"), "");
  }

  $("survey-options").onchange = () => $("survey-options").requestSubmit();
  $("survey-options").onsubmit = (event) => (event.preventDefault(), refresh());
  for (const button of document.querySelectorAll("[data-download]")) {
    button.onclick = async () => {
      button.disabled = true;
      setText($("survey-status"), "Preparing the download…");
      await download(button.dataset.download, query()).catch((error) => showError(error.message));
      setText($("survey-status"), "");
      button.disabled = false;
    };
  }
  return { onshow: refresh };
}

function showSurvey(survey, asked) {
  fillSelect($("survey-class"), [["", "All classes"], ...survey.labels.map((label) => [label, label])]);
  fillList($("survey-warnings"), survey.warnings);
  fillList($("survey-notes"), survey.notes);
  fillList($("validation-notes"), survey.validation_notes);
  const [header, ...thresholds] = survey.thresholds;
  fillTable($("thresholds"), [header, ...thresholds.filter(([label]) => [label, ""].includes(asked.label))], 3);
  fillTable($("counts"), survey.counts, survey.counts[0].indexOf("label") + 1);
  $("more-rows").hidden = !survey.has_more_rows;
  showPlot($("activity"), survey.has_clock_times && "/survey/activity.png", asked);
  showPlot($("curve"), survey.with_curves.includes(asked.label) && "/survey/validation.png", asked);
}

function showPlot(image, path, asked) {
  image.hidden = !path;
  image.onerror = async () => showError(await causeOfFailure(image.src));
  // The same address gives another picture after each decision.
  if (path) image.src = url(path, { ...asked, time: Date.now() });
}
