#include "client/cli/report/side_by_side.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/cli/report/json.h"
#include "client/cli/report/table.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

// The newest point that has all its values, at each step or at each count of rows.
using Track = std::map<int64_t, const Reading*>;

Track TrackOf(const Readings& history, bool by_step) {
  Track track;
  const auto has_unread = [](const TaskReading& task) { return std::ranges::any_of(task.values(), &Value::unread); };
  for (const auto& reading : history) {
    if (std::ranges::none_of(reading->tasks, has_unread))
      track[by_step ? *reading->step : reading->rows] = reading.get();
  }
  return track;
}

std::vector<int64_t> CommonPlaces(const Track& a, const Track& b, size_t max_points) {
  const auto spans = [](const Track& track, int64_t at) {
    return !track.empty() && track.begin()->first <= at && at <= track.rbegin()->first;
  };
  std::set<int64_t> places;
  for (const Track* track : {&a, &b}) {
    for (const auto& [at, reading] : *track) {
      if (spans(a, at) && spans(b, at)) places.insert(at);
    }
  }
  std::vector<int64_t> all(places.begin(), places.end());
  // Enough points that both have spare all interpolation.
  constexpr std::ptrdiff_t kEnoughShared = 5;
  const auto is_shared = [&](int64_t at) { return a.contains(at) && b.contains(at); };
  if (std::ranges::count_if(all, is_shared) >= kEnoughShared) std::erase_if(all, std::not_fn(is_shared));
  if (max_points == 0 || all.size() <= max_points) return all;
  std::vector<int64_t> kept;
  for (size_t count = 1; count <= max_points; ++count) kept.push_back(all[count * all.size() / max_points - 1]);
  return kept;
}

// `at` is within the track.
std::optional<double> NumberAt(const Track& track, int64_t at, const std::string& task, const Value& like) {
  const auto number_of = [&](const Reading* reading) {
    const Value* value = reading->Find(task, like.scope, like.metric);
    return value == nullptr ? std::nullopt : value->number;
  };
  const auto after = track.lower_bound(at);
  const std::optional<double> to = number_of(after->second);
  if (after->first == at) return to;
  const auto before = std::prev(after);
  const std::optional<double> from = number_of(before->second);
  if (!from || !to) return std::nullopt;
  const auto distance = [&](int64_t end) {
    return static_cast<double>(static_cast<uint64_t>(end) - static_cast<uint64_t>(before->first));
  };
  return std::lerp(*from, *to, distance(at) / distance(after->first));
}

}  // namespace

std::optional<double> SideBySide::Point::Difference() const {
  return numbers[0] && numbers[1] ? std::optional(*numbers[1] - *numbers[0]) : std::nullopt;
}

SideBySide SideBySide::Of(const Readings& a, const Readings& b, size_t max_points) {
  SideBySide both{.by_step = IsByStep(a) && IsByStep(b)};
  const Track track_a = TrackOf(a, both.by_step);
  const Track track_b = TrackOf(b, both.by_step);
  const std::vector<int64_t> places = CommonPlaces(track_a, track_b, max_points);
  both.overlap = !places.empty();
  if (!both.overlap) return both;
  for (const TaskReading& task : a.back()->tasks) {
    for (const Value& value : task.values()) {
      if (b.back()->Find(task.name, value.scope, value.metric) == nullptr || value.metric == "worst_step") continue;
      Series& series = both.series.emplace_back(Series{.task = task.name, .name = value.Name()});
      for (const int64_t at : places) {
        series.points.push_back({at,
                                 {NumberAt(track_a, at, task.name, value), NumberAt(track_b, at, task.name, value)},
                                 {!track_a.contains(at), !track_b.contains(at)}});
      }
    }
  }
  return both;
}

std::string SideBySideText(const std::string& run_a, const std::string& run_b, const SideBySide& both) {
  Table table({"task", "metric", both.by_step ? "step" : "rows", "A", "B", "B - A"}, /*text_columns=*/2);
  bool any_interpolated = false;
  for (const SideBySide::Series& series : both.series) {
    for (const SideBySide::Point& point : series.points) {
      const auto cell = [&](int run) -> std::string {
        if (!point.numbers[run]) return "undefined";
        any_interpolated = any_interpolated || point.interpolated[run];
        return (point.interpolated[run] ? "~" : "") + NumberText({.number = point.numbers[run]});
      };
      const std::optional<double> difference = point.Difference();
      table.AddRow({series.task, series.name, WithCommas(point.at), cell(0), cell(1),
                    difference ? SignedText(*difference) : ""});
    }
  }
  return absl::StrCat("A is run ", Quoted(run_a), ", B is run ", Quoted(run_b), "\n\n", table.Render(),
                      any_interpolated ? "\n~ is interpolated between two recorded points.\n" : "");
}

std::string SideBySideJson(const std::string& run_a, const std::string& run_b, const SideBySide& both) {
  const char* const axis = both.by_step ? "step" : "rows";
  Json tasks = Json::object();
  for (const SideBySide::Series& series : both.series) {
    Json& points = tasks[series.task][series.name];
    for (const SideBySide::Point& point : series.points) {
      const Json interpolated = point.interpolated[0] ? Json("a") : point.interpolated[1] ? Json("b") : Json();
      points.push_back({{axis, point.at},
                        {"a", OrNull(point.numbers[0])},
                        {"b", OrNull(point.numbers[1])},
                        {"difference", OrNull(point.Difference())},
                        {"interpolated", interpolated}});
    }
  }
  return JsonLine({{"run_a", run_a}, {"run_b", run_b}, {"by", axis}, {"tasks", tasks}});
}

}  // namespace recmeter::client
