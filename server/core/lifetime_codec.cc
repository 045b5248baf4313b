// The stored form of a lifetime state.

#include <bit>

#include "server/core/metric_fields.h"

namespace recmeter::server {

// A histogram has too many buckets for a field each.
struct PackedTask {
  Sums sums{};
  InvalidRows invalid_rows{};
  std::string buckets;
};

struct PackedLifetime {
  int64_t rows = 0;
  std::vector<PackedTask> tasks;
  std::vector<Accumulated> accumulated;
};

void Describe(auto& f, PackedTask& v) { InOrder(f, v.sums, v.invalid_rows, v.buckets); }
void Describe(auto& f, PackedLifetime& v) { InOrder(f, v.rows, v.tasks, v.accumulated); }

namespace {

constexpr size_t kBucketBytes = 24;

}  // namespace

std::string EncodeStored(const LifetimeState& lifetime) {
  PackedLifetime packed{.rows = lifetime.rows, .accumulated = lifetime.accumulated};
  for (const TaskLifetime& task : lifetime.tasks) {
    std::string buckets;
    buckets.reserve(task.buckets.size() * kBucketBytes);
    for (const SavedBucket& saved : task.buckets) {
      PutLittleEndian(saved.bucket, 4, buckets);
      PutLittleEndian(saved.marks, 4, buckets);
      PutLittleEndian(std::bit_cast<uint64_t>(saved.positive), 8, buckets);
      PutLittleEndian(std::bit_cast<uint64_t>(saved.negative), 8, buckets);
    }
    packed.tasks.push_back({task.sums, task.invalid_rows, std::move(buckets)});
  }
  return FieldWriter::Encode(packed);
}

absl::StatusOr<LifetimeState> DecodeLifetime(std::string_view bytes) {
  const absl::StatusOr<PackedLifetime> packed = DecodeFields<PackedLifetime>(bytes);
  if (!packed.ok()) return packed.status();
  LifetimeState lifetime{.rows = packed->rows, .accumulated = packed->accumulated};
  for (const PackedTask& task : packed->tasks) {
    if (task.buckets.size() % kBucketBytes != 0) return MalformedRecord("a histogram ends inside a bucket");
    std::vector<SavedBucket> buckets;
    for (std::string_view left = task.buckets; !left.empty(); left.remove_prefix(kBucketBytes)) {
      buckets.push_back({.bucket = static_cast<uint32_t>(GetLittleEndian(left.substr(0, 4))),
                         .marks = static_cast<uint32_t>(GetLittleEndian(left.substr(4, 4))),
                         .positive = std::bit_cast<double>(GetLittleEndian(left.substr(8, 8))),
                         .negative = std::bit_cast<double>(GetLittleEndian(left.substr(16, 8)))});
    }
    lifetime.tasks.push_back({task.sums, task.invalid_rows, std::move(buckets)});
  }
  return lifetime;
}

}  // namespace recmeter::server
