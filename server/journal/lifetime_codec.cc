// The stored form of a lifetime state.

#include "metrics/status_macros.h"
#include "server/journal/bucket_codec.h"
#include "server/journal/metric_fields.h"

namespace recmeter::server {

// A histogram has too many buckets for a field each.
struct PackedTask {
  Sums sums{};
  InvalidRows invalid_rows{};
  std::string version1_buckets;
  Census census{};
  std::string buckets;
};

struct PackedSession {
  uint32_t accumulator = 0;
  uint32_t source = 0;
  uint64_t id = 0;
  bool too_long = false;
  std::string rows;
};

struct PackedLifetime {
  int64_t rows = 0;
  std::vector<PackedTask> tasks;
  std::vector<Accumulated> accumulated;
  std::vector<PackedSession> open_sessions;
  std::vector<SeenQueries> seen_queries;
};

void Describe(auto& f, PackedTask& v) { InOrder(f, v.sums, v.invalid_rows, v.version1_buckets, v.census, v.buckets); }
void Describe(auto& f, PackedSession& v) { InOrder(f, v.accumulator, v.source, v.id, v.too_long, v.rows); }
void Describe(auto& f, PackedLifetime& v) {
  InOrder(f, v.rows, v.tasks, v.accumulated, v.open_sessions, v.seen_queries);
}

namespace {

constexpr size_t kRowBytes = 12;

}  // namespace

std::string EncodeStored(const LifetimeState& lifetime) {
  PackedLifetime packed{
      .rows = lifetime.rows, .accumulated = lifetime.accumulated, .seen_queries = lifetime.seen_queries};
  for (const TaskLifetime& task : lifetime.tasks) {
    packed.tasks.push_back({.sums = task.sums,
                            .invalid_rows = task.invalid_rows,
                            .census = task.census,
                            .buckets = EncodeBuckets(task.buckets)});
  }
  for (const OpenSession& session : lifetime.open_sessions) {
    std::string rows;
    for (const Row& row : session.rows) {
      for (const float value : {row.prediction, row.label, row.weight}) PutLittleEndian(FloatBits(value), 4, rows);
    }
    packed.open_sessions.push_back(
        {session.accumulator, session.source, session.id, session.too_long, std::move(rows)});
  }
  return FieldWriter::Encode(packed);
}

absl::StatusOr<LifetimeState> DecodeLifetime(std::string_view bytes) {
  const absl::StatusOr<PackedLifetime> packed = DecodeFields<PackedLifetime>(bytes);
  if (!packed.ok()) return packed.status();
  LifetimeState lifetime{
      .rows = packed->rows, .accumulated = packed->accumulated, .seen_queries = packed->seen_queries};
  for (const PackedTask& task : packed->tasks) {
    RECMETER_ASSIGN_OR_RETURN(std::vector<SavedBucket> buckets, task.version1_buckets.empty()
                                                                    ? DecodeBuckets(task.buckets)
                                                                    : DecodeVersion1Buckets(task.version1_buckets));
    lifetime.tasks.push_back({task.sums, task.invalid_rows, std::move(buckets), task.census});
  }
  for (const PackedSession& session : packed->open_sessions) {
    if (session.rows.size() % kRowBytes != 0) return MalformedRecord("a session ends inside a row");
    std::vector<Row> rows;
    for (std::string_view left = session.rows; !left.empty(); left.remove_prefix(kRowBytes)) {
      const auto at = [&](size_t byte) {
        return FloatOfBits(static_cast<uint32_t>(GetLittleEndian(left.substr(byte, 4))));
      };
      rows.push_back({at(0), at(4), at(8)});
    }
    lifetime.open_sessions.push_back(
        {session.accumulator, session.source, session.id, session.too_long, std::move(rows)});
  }
  return lifetime;
}

}  // namespace recmeter::server
