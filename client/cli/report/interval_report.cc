#include "client/cli/report/interval_report.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/report/from_proto.h"
#include "client/cli/report/table.h"

namespace recmeter::client {

std::vector<SpikeReading> SpikesOf(const v1::GetHistoryResponse& history) {
  std::vector<SpikeReading> spikes;
  for (const v1::TaskSpikes& task : history.tasks()) {
    for (const v1::Spike& one : task.spikes()) {
      spikes.push_back({task.name(), one.first_step(), one.last_step(), one.ne(), one.ne_before(), one.ongoing()});
    }
  }
  return spikes;
}

std::string SpikesText(std::span<const SpikeReading> spikes) {
  if (spikes.empty()) return "";
  Table table({"spike of", "steps", "ne before", "ne"}, /*text_columns=*/2);
  for (const SpikeReading& spike : spikes) {
    table.AddRow({spike.task, spike.Steps() + (spike.ongoing ? " so far" : ""), NumberText({.number = spike.ne_before}),
                  NumberText({.number = spike.ne})});
  }
  return absl::StrCat("\n", table.Render(), "`recmeter explain RUN --steps A:B` looks for the cause of one.\n");
}

Readings PartsAsTasks(std::span<const v1::HistoryPoint> points) {
  Readings readings;
  for (const v1::HistoryPoint& point : points) {
    Reading reading = FromProto(point);
    reading.tasks.clear();
    for (const v1::TaskSnapshot& task : point.snapshot().tasks()) {
      const int64_t invalid_rows = FromProto(task).invalid_rows;
      for (const v1::IntervalPart& part : task.interval_parts()) {
        std::vector<Value> values;
        for (const v1::MetricValue& value : part.interval()) values.push_back(FromProto(value, kInterval));
        reading.tasks.emplace_back(task.name() + " " + part.name(), std::move(values), invalid_rows);
      }
    }
    readings.push_back(std::make_shared<Reading>(std::move(reading)));
  }
  return readings;
}

}  // namespace recmeter::client
