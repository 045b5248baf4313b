#include <algorithm>
#include <limits>

#include "server/rpc/codec.h"
#include "server/rpc/service.h"

namespace recmeter::server {
namespace {

int64_t NanosecondsOf(const google::protobuf::Timestamp& time) {
  constexpr int64_t kPerSecond = 1'000'000'000;
  constexpr int64_t kMostSeconds = std::numeric_limits<int64_t>::max() / kPerSecond - 3;
  return std::clamp(time.seconds(), -kMostSeconds, kMostSeconds) * kPerSecond + time.nanos();
}

void KeepWanted(const RunSchema& schema, const std::vector<std::string>& wanted, Scope scope,
                google::protobuf::RepeatedPtrField<v1::MetricValue>& values) {
  const auto unwanted = [&](const v1::MetricValue& value) { return !schema.Wants(wanted, scope, value.name()); };
  values.erase(std::remove_if(values.begin(), values.end(), unwanted), values.end());
}

}  // namespace

HistoryQuery Decode(const v1::GetHistoryRequest& request) {
  HistoryQuery query{.max_points = request.max_points()};
  if (request.has_min_step()) query.min_step = request.min_step();
  if (request.has_max_step()) query.max_step = request.max_step();
  if (request.has_min_time()) query.min_time_ns = NanosecondsOf(request.min_time());
  if (request.has_max_time()) query.max_time_ns = NanosecondsOf(request.max_time());
  return query;
}

std::string EncodeForHistory(const Reading& reading) {
  v1::Snapshot snapshot;
  Encode(reading, snapshot);
  snapshot.clear_ranks();
  snapshot.clear_age();
  for (v1::TaskSnapshot& task : *snapshot.mutable_tasks()) {
    task.clear_slices();
    task.clear_omitted_slices();
  }
  return snapshot.SerializeAsString();
}

absl::Status Encode(const std::vector<HistoryPoint>& points, const RunProgress& run,
                    const std::vector<std::string>& wanted, v1::GetHistoryResponse& out) {
  const RunSchema& schema = *run.schema;
  for (const HistoryPoint& point : points) {
    v1::HistoryPoint& added = *out.add_points();
    if (point.step) added.set_step(*point.step);
    if (!added.mutable_snapshot()->ParseFromString(point.snapshot)) {
      return absl::DataLossError("the history database holds a damaged point, of sequence number " +
                                 std::to_string(point.sequence));
    }
    added.mutable_snapshot()->set_run(run.run->name->Get());
    if (wanted.empty()) continue;
    for (v1::TaskSnapshot& task : *added.mutable_snapshot()->mutable_tasks()) {
      KeepWanted(schema, wanted, Scope::kWindow, *task.mutable_window());
      KeepWanted(schema, wanted, Scope::kLifetime, *task.mutable_lifetime());
    }
  }
  return absl::OkStatus();
}

}  // namespace recmeter::server
