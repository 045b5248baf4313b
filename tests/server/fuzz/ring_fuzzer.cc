// From the bytes of a writer's ring, through the daemon's reader, to the CPU engine's values.

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "metrics/cpu/cpu_engine.h"
#include "server/rpc/mapped_ring.h"

namespace recmeter::server {
namespace {

void Require(bool condition) {
  if (!condition) std::abort();
}

RunConfig ConfigFor(uint8_t choice) {
  RunConfig config{.window_rows = 5, .grouping_keys = (choice & 1) != 0, .current_defaults = true};
  config.tasks.resize((choice & 2) != 0 ? 2 : 1);
  config.reject_invalid = (choice & 4) != 0;
  if ((choice & 8) != 0) config.segment_by = "country";
  if ((choice & 16) != 0) config.tasks[0] = {.kind = TaskKind::kMulticlass, .classes = 3};
  return config;
}

// The first byte chooses the run, and the rest are the records.
void Ingest(const uint8_t* data, size_t size) {
  if (size == 0) return;
  const std::shared_ptr<const RunSchema> schema = RunSchema::Create(ConfigFor(data[0])).value();
  const std::unique_ptr<ring::Ring> ring = ring::Ring::Create(ring::kPageBytes).value();
  std::memcpy(ring->data() + ring::kFirstOffset, data + 1, std::min<size_t>(size - 1, ring::kPageBytes));
  const Limits limits;
  Quota split_bytes(limits.split_batch_bytes);
  MappedRing::Terms terms{
      .bytes = ring->bytes(), .logs = (data[0] & 32) != 0, .limits = limits, .split_batch_bytes = split_bytes};
  const std::shared_ptr<MappedRing> mapped = MappedRing::Open(dup(ring->file()), *schema, std::move(terms)).value();

  static const std::unique_ptr<Engine> engine = CreateCpuEngine({.threads = 1});
  const std::unique_ptr<Window> window = engine->OpenWindow(schema->plan()).value();
  int64_t rows = 0;
  for (ring::Position position; mapped->ring().HasLandedAfter(position);) {
    absl::StatusOr<BatchPart> part = mapped->TakeBatch(position);
    if (!part.ok()) break;
    Require(position.end <= ring->bytes());
    Batch batch(part->sequence, limits, split_bytes);
    batch.Add(*std::move(part));
    if (!schema->Check(batch).ok()) continue;
    for (const BatchView& view : PartsWithRows(batch.parts())) Require(window->Append(view).ok());
    rows += batch.rows();
  }
  Require(window->Wait(Depth::kFull).value().rows == rows);
}

}  // namespace
}  // namespace recmeter::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  recmeter::server::Ingest(data, size);
  return 0;
}
