#include "client/cli/report/reading.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr std::string_view kBeforeCure = "; ";

using MetricAndScope = std::pair<std::string_view, std::string_view>;

auto KeysOf(const std::vector<Value>& values) {
  return [&values](uint32_t place) { return MetricAndScope(values[place].metric, values[place].scope); };
}

std::string GapsOfParts(const Reading& reading, std::string_view scope) {
  constexpr size_t kMostTasksNamed = 4;
  std::vector<std::string> causes;
  std::set<std::string> distinct;
  for (const std::shared_ptr<const Reading>& part : reading.parts) {
    const std::string gaps = Gaps(*part, scope);
    distinct.insert(gaps);
    if (gaps.empty()) continue;
    std::vector<std::string> names;
    for (const TaskReading& task : reading.tasks) {
      if (task.part == part) names.push_back(Quoted(task.name));
    }
    const size_t more = names.size() - std::min(names.size(), kMostTasksNamed);
    names.resize(names.size() - more);
    causes.push_back(absl::StrCat("for ", absl::StrJoin(names, ", "),
                                  more > 0 ? absl::StrCat(" and ", more, " more") : "", ": ", gaps));
  }
  return distinct.size() == 1 ? *distinct.begin() : absl::StrJoin(causes, "; ");
}

}  // namespace

TaskReading::TaskReading(std::string task, std::vector<Value> values, int64_t invalid)
    : name(std::move(task)), invalid_rows(invalid), values_(std::move(values)), sorted_(values_.size()) {
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::sort(sorted_, {}, KeysOf(values_));
}

const Value* TaskReading::Find(std::string_view scope, std::string_view metric) const {
  const MetricAndScope key(metric, scope);
  const auto found = std::ranges::lower_bound(sorted_, key, {}, KeysOf(values_));
  return found == sorted_.end() || KeysOf(values_)(*found) != key ? nullptr : &values_[*found];
}

std::vector<std::string> TaskReading::Metrics() const {
  std::vector<std::string> metrics;
  std::set<std::string_view> seen;
  for (const Value& value : values_) {
    if (seen.insert(value.metric).second) metrics.push_back(value.metric);
  }
  return metrics;
}

const TaskReading* Reading::Find(std::string_view task) const {
  // A report looks one task up in many readings, and then the next. Among thousands, a search from the start is slow.
  thread_local size_t last_place = 0;
  for (size_t tried = 0; tried < tasks.size(); ++tried) {
    const size_t place = (last_place + tried) % tasks.size();
    if (tasks[place].name != task) continue;
    last_place = place;
    return &tasks[place];
  }
  return nullptr;
}

const Value* Reading::Find(std::string_view task, std::string_view scope, std::string_view metric) const {
  const TaskReading* found = Find(task);
  return found == nullptr ? nullptr : found->Find(scope, metric);
}

std::string Elsewhere(const Reading& reading) {
  if (reading.tasks_elsewhere == 0) return "";
  return absl::StrCat("the run has ", Counted(reading.tasks_elsewhere, "further task"),
                      " on other daemons; give --server all their addresses, with commas");
}

std::string Gaps(const Reading& reading, std::string_view scope) {
  if (!reading.fault.empty()) return Printable(reading.fault);
  if (!reading.parts.empty()) return GapsOfParts(reading, scope);
  constexpr size_t kMostNamed = 16;
  std::vector<std::string> causes;
  if (std::vector<uint32_t> ranks = reading.missing_ranks; !ranks.empty()) {
    const bool more = ranks.size() > kMostNamed;
    if (more) ranks.resize(kMostNamed);
    causes.push_back(absl::StrCat("missing ranks ", absl::StrJoin(ranks, ", "), more ? ", ..." : ""));
  }
  if (reading.incomplete || (scope == kLifetime && !reading.is_evaluation)) {
    if (reading.dropped_rows > 0) causes.push_back(Counted(reading.dropped_rows, "row") + " dropped");
    if (reading.refused_rows > 0) causes.push_back(Counted(reading.refused_rows, "row") + " refused");
  }
  if (reading.incomplete && causes.empty()) causes.emplace_back("some rows never arrived");
  if (reading.conflicting_rows > 0) {
    causes.push_back(Counted(reading.conflicting_rows, "row") + " that repeated an id with another label");
  }
  if (!reading.outdated.empty()) causes.push_back(Printable(reading.outdated));
  return absl::StrJoin(causes, "; ");
}

bool IsByStep(const Readings& history) {
  return std::ranges::all_of(history, [](const auto& reading) { return reading->step.has_value(); }) &&
         std::ranges::is_sorted(history, {}, [](const auto& reading) { return reading->step; });
}

std::string NumberText(const Value& value, int decimals) {
  if (value.is_count) return WithCommas(std::llround(*value.number));
  const double size = std::abs(*value.number);
  const bool extreme = size != 0 && (size < 1e-3 || size >= 1e9);
  return extreme ? absl::StrFormat("%.2e", *value.number) : absl::StrFormat("%.*f", decimals, *value.number);
}

bool IsFault(std::string_view reason) { return reason.find(kBeforeCure) != std::string_view::npos; }

std::string CauseOf(std::string_view reason) { return std::string(reason.substr(0, reason.find(kBeforeCure))); }

std::string SignedText(double number) {
  const double size = std::abs(number);
  return size != 0 && (size < 1e-5 || size >= 1e9) ? absl::StrFormat("%+.2e", number)
                                                   : absl::StrFormat("%+.6f", number);
}

std::string ExactText(double number) {
  if (number == std::trunc(number) && std::abs(number) < 1e15) return absl::StrFormat("%.0f", number);
  char digits[32];
  return {digits, std::to_chars(std::begin(digits), std::end(digits), number).ptr};
}

std::string RoughCount(double count) {
  if (count < 999.5) return absl::StrFormat("%.*f", count > 0 && count < 1 ? 1 : 0, count);
  const char* unit = "kMBT";
  for (count /= 1000; count >= 999.5 && unit[1] != '\0'; count /= 1000) ++unit;
  return absl::StrFormat("%.*f%c", count < 9.995 ? 2 : count < 99.95 ? 1 : 0, count, *unit);
}

std::string RoughDuration(absl::Duration duration) {
  duration = std::max(duration, absl::ZeroDuration());
  const int64_t seconds = absl::ToInt64Seconds(duration);
  if (seconds < 1) return absl::StrFormat("0.%ds", absl::ToInt64Milliseconds(duration) / 100);
  if (seconds < 60) return absl::StrFormat("%ds", seconds);
  if (seconds < 3600) return absl::StrFormat("%dm%02ds", seconds / 60, seconds % 60);
  if (seconds < 86'400) return absl::StrFormat("%dh%02dm", seconds / 3600, seconds / 60 % 60);
  return absl::StrFormat("%dd%02dh", seconds / 86'400, seconds / 3600 % 24);
}

std::string TimeText(absl::Time time) { return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone()); }

}  // namespace recmeter::client
