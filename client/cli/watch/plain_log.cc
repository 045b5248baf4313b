#include "client/cli/watch/plain_log.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

std::string Word(absl::string_view text) {
  const std::string escaped = Printable(absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}));
  const bool bare = !escaped.empty() && escaped.find_first_of(" \"'=\\") == std::string::npos;
  return bare ? escaped : absl::StrCat("\"", escaped, "\"");
}

std::string Field(absl::string_view key, absl::string_view text) {
  return absl::StrCat(" ", Word(key), "=", Word(text));
}

// Empty if the values are whole.
std::string GapsField(const Reading& reading) {
  if (Gaps(reading, kLifetime).empty()) return "";
  return Gaps(reading, kWindow).empty() ? " incomplete=lifetime" : " incomplete=window,lifetime";
}

std::string NumberField(const std::string& key, const Value& value) {
  return Field(key, !value.number ? "undefined" : value.is_count ? ExactText(*value.number) : NumberText(value));
}

// `start` opens each line.
std::string EvaluationLines(const std::string& start, const Reading& result) {
  std::string lines;
  for (const TaskReading& task : result.tasks) {
    absl::StrAppend(&lines, start, Field("task", task.name), result.step ? absl::StrCat(" step=", *result.step) : "",
                    " rows=", result.rows);
    for (const Value& value : task.values()) lines += NumberField(value.metric, value);
    const Reading& covered = result.Covering(task);
    absl::StrAppend(&lines, " invalid_rows=", task.invalid_rows,
                    covered.incomplete || covered.is_missing ? " incomplete=true" : "", "\n");
  }
  return lines;
}

// Likewise.
std::string TaskLines(const std::string& start, const RunView& run) {
  const Reading& reading = *run.reading;
  std::string progress = reading.step ? absl::StrCat(" step=", *reading.step) : "";
  absl::StrAppend(&progress, " rows=", reading.rows);
  if (run.rows_per_second) absl::StrAppendFormat(&progress, " rows_per_second=%.0f", *run.rows_per_second);
  std::string health;
  if (run.last_batch)
    absl::StrAppendFormat(&health, " idle_seconds=%.1f", absl::ToDoubleSeconds(run.confirmed - *run.last_batch));
  if (const std::vector<Laggard> laggards = Laggards(run); !laggards.empty()) {
    const auto rank = [](std::string* out, const Laggard& laggard) { absl::StrAppend(out, laggard.rank); };
    absl::StrAppend(&health, " lagging_ranks=", absl::StrJoin(laggards, ",", rank));
  }
  std::string lines;
  for (const TaskReading& task : reading.tasks) {
    absl::StrAppend(&lines, start, Field("task", task.name), progress);
    for (const Value& value : task.values()) lines += NumberField(value.Name(), value);
    const auto fault = std::ranges::find_if(task.values(), IsFault, &Value::undefined);
    if (fault != task.values().end()) lines += Field("undefined", fault->undefined);
    const Reading& covered = reading.Covering(task);
    absl::StrAppend(&lines, " invalid_rows=", task.invalid_rows, " dropped_rows=", covered.dropped_rows,
                    " refused_rows=", covered.refused_rows, GapsField(covered), health, "\n");
  }
  return lines;
}

}  // namespace

std::string PlainLog::Update(const Fleet& fleet, absl::Time now) {
  const std::string time = "time=" + TimeText(now);
  std::map<std::string, std::string> before = std::exchange(said_, {});
  const std::map<std::string, std::string> ids_before = std::exchange(ids_, {});
  const std::map<std::string, absl::Time> sealed_before = std::exchange(sealed_, {});
  const std::set<std::string> spikes_before = std::exchange(spikes_, {});
  const auto is_news = [&](const std::string& subject, const std::string& summary) {
    said_[subject] = summary;
    const auto earlier = before.extract(subject);
    return !earlier || earlier.mapped() != summary;
  };

  std::string lines;
  for (const auto& server : fleet) {
    if (!server->polled) continue;
    const std::string where = Field("server", server->address);
    if (!server->is_list() && is_news(where, server->status.ok() ? "up" : "down")) {
      absl::StrAppend(&lines, time, where, " status=", said_[where],
                      server->status.ok() ? "" : Field("error", server->status.message()), "\n");
    }
    for (const RunView& run : server->runs) {
      const std::string subject = where + Field("run", run.name);
      ids_[subject] = run.id;
      if (const auto earlier = ids_before.find(subject); earlier != ids_before.end() && earlier->second != run.id) {
        absl::StrAppend(&lines, time, subject, " status=replaced\n");
      }
      for (const TaskSpike& one : run.spikes) {
        const v1::Spike& spike = one.spike;
        const std::string task = Field("task", one.task);
        const std::string key = absl::StrCat(run.id, task, spike.first_step(), spike.ongoing() ? "+" : "");
        spikes_.insert(key);
        if (spikes_before.contains(key)) continue;
        absl::StrAppendFormat(&lines, "%s%s status=spike%s steps=%s ne=%.6f ne_before=%.6f%s\n", time, subject, task,
                              one.Steps(), spike.ne(), spike.ne_before(), spike.ongoing() ? " ongoing=true" : "");
      }
      // Lines come only from polls, so they are never late.
      const char* const state = NameOf(StateOf(run, run.confirmed, interval_));
      const std::string values = run.reading ? absl::StrCat(run.reading->sequence, GapsField(*run.reading)) : "";
      const std::string start = absl::StrCat(time, subject, " status=", state);
      bool has_evaluated = false;
      for (const auto& [name, results] : run.evaluations) {
        const std::string which = Field("evaluation", name);
        sealed_[subject + which] = results.back()->time;
        const auto earlier = sealed_before.find(subject + which);
        if (earlier != sealed_before.end() && earlier->second == results.back()->time) continue;
        lines += EvaluationLines(start + which, *results.back());
        has_evaluated = true;
      }
      if (!is_news(subject, absl::StrCat(state, run.id, run.OnlyEvaluates() ? "" : values))) continue;
      if (run.error.ok() && run.OnlyEvaluates()) {
        if (!has_evaluated) absl::StrAppend(&lines, start, "\n");
      } else if (run.error.ok() && run.reading != nullptr) {
        lines += TaskLines(start, run);
      } else {
        absl::StrAppend(&lines, start, server->status.ok() ? Field("error", run.error.message()) : "", "\n");
      }
    }
  }
  for (const std::string& name : MissingRuns(fleet, wanted_)) {
    if (is_news(Field("run", name), "missing")) absl::StrAppend(&lines, time, Field("run", name), " status=missing\n");
  }
  for (const auto& [subject, summary] : before) {
    if (summary != "missing") absl::StrAppend(&lines, time, subject, " status=gone\n");
  }
  return lines;
}

}  // namespace recmeter::client
