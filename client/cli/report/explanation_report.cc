#include "client/cli/report/explanation_report.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/report/json.h"
#include "client/cli/report/table.h"
#include "client/cli/report/text_report.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

const char* EffectName(v1::Effect effect) {
  return effect == v1::EFFECT_MIX ? "mix" : effect == v1::EFFECT_BETTER ? "better" : "worse";
}

std::string MovedText(const v1::MetricChange& change) {
  const auto text = [](const v1::MetricValue& value) {
    return value.has_value() ? absl::StrFormat("%.3f", value.value()) : "undefined";
  };
  return absl::StrCat(text(change.before()), " -> ", text(change.after()));
}

std::string ChangeLine(const char* name, const v1::MetricChange& change) {
  std::string line = absl::StrFormat("%-12s %s -> %s", name, ValueText(change.before()), ValueText(change.after()));
  if (change.before().has_value() && change.after().has_value()) {
    absl::StrAppendFormat(&line, "  %+.6f%s", change.after().value() - change.before().value(),
                          change.clear() ? "" : ", within noise");
  }
  return line + "\n";
}

std::string TaskExplanationText(const v1::TaskExplanation& task) {
  const std::string finding = absl::StrCat("task ", Quoted(task.name()), ": ", Printable(task.summary()), "\n");
  if (!task.has_steps()) return finding;
  const std::string text =
      absl::StrCat(finding,
                   absl::StrFormat("steps %d:%d (%s) against %d:%d (%s)\n", task.steps().first(), task.steps().last(),
                                   Counted(task.rows_after(), "row"), task.baseline().first(), task.baseline().last(),
                                   Counted(task.rows_before(), "row")),
                   ChangeLine("ne", task.ne()), ChangeLine("calibration", task.calibration()));
  if (task.causes().empty()) return text;
  Table table({"cause", "effect", "share of " + task.causes(0).metric(), "weight", "ne", "calibration"},
              /*text_columns=*/2);
  for (const v1::Cause& cause : task.causes()) {
    table.AddRow({cause.name(), EffectName(cause.effect()), absl::StrFormat("%.0f%%", 100 * cause.share()),
                  absl::StrFormat("%.1f%% -> %.1f%%", 100 * cause.weight_before(), 100 * cause.weight_after()),
                  MovedText(cause.ne()), MovedText(cause.calibration())});
  }
  return absl::StrCat(text, "\n", table.Render());
}

Json ChangeJson(const v1::MetricChange& change) {
  const bool is_defined = change.before().has_value() && change.after().has_value();
  const Json difference = is_defined ? Json(change.after().value() - change.before().value()) : Json();
  return ObjectOf(change, {"before", "after", {"change", difference}, "clear", "undefined"});
}

Json CauseJson(const v1::Cause& cause) {
  Json json = ObjectOf(cause, {"name", "share", {"effect", EffectName(cause.effect())}});
  json.update(ObjectOf(cause, {"metric", "own_share", "mix_share", "rank", "column", "weight_before", "weight_after"}));
  json.update({{"ne", ChangeJson(cause.ne())}, {"calibration", ChangeJson(cause.calibration())}});
  return json;
}

Json TaskExplanationJson(const v1::TaskExplanation& task) {
  const auto if_compared = [&](const Json& json) { return task.has_steps() ? json : Json(); };
  return {{"summary", task.summary()},
          {"causes", ArrayOf(task.causes(), CauseJson)},
          {"steps", if_compared(Json::array({task.steps().first(), task.steps().last()}))},
          {"baseline", if_compared(Json::array({task.baseline().first(), task.baseline().last()}))},
          {"rows_before", task.rows_before()},
          {"rows_after", task.rows_after()},
          {"ne", if_compared(ChangeJson(task.ne()))},
          {"calibration", if_compared(ChangeJson(task.calibration()))}};
}

}  // namespace

std::string ExplanationText(const v1::ExplainChangeResponse& explanation) {
  const auto append = [](std::string* out, const v1::TaskExplanation& task) { *out += TaskExplanationText(task); };
  return absl::StrJoin(explanation.tasks(), "\n", append);
}

std::string ExplanationJson(const std::string& run, const v1::ExplainChangeResponse& explanation) {
  return JsonLine({{"run", run}, {"tasks", ByName(explanation.tasks(), TaskExplanationJson)}});
}

}  // namespace recmeter::client
