// From the bytes of a Batch message, through the decoder and the log's encoding, to the CPU engine's values.

#include <cstdlib>
#include <string>

#include "metrics/cpu/cpu_engine.h"
#include "metrics/queries/layer.h"
#include "metrics/query_kinds.h"
#include "server/journal/records.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

void Require(bool condition) {
  if (!condition) std::abort();
}

// The sequence number chooses among the runs that the batch might be meant for.
RunConfig ConfigFor(const Batch& batch) {
  uint64_t choice = batch.sequence();
  const auto choose = [&](uint64_t options) { return std::exchange(choice, choice / options) % options; };
  RunConfig config{.window_rows = 1 + static_cast<int64_t>(choose(5)), .grouping_keys = batch.HasKeys()};
  config.tasks.resize(2 - choose(2));
  config.reject_invalid = choose(2) == 1;
  config.current_defaults = choose(4) != 0;
  config.void_invalid = config.current_defaults && !config.reject_invalid;
  for (TaskConfig& task : config.tasks) task.kind = static_cast<TaskKind>(choose(3));
  // Beyond the defaults, one metric of each family.
  if (choose(2) == 1) {
    for (TaskConfig& task : config.tasks) {
      task.metrics = {"default", "auprc", "rauc", "xauc", "auc_standard_error"};
      if (task.kind != TaskKind::kScore) task.metrics.insert(task.metrics.end(), {"mse", "hindsight_target_pr"});
      if (!batch.parts().empty() && !batch.parts().front().inputs.empty()) {
        task.metrics.insert(task.metrics.end(), {"gauc", "ndcg", "recall_session_level:k=2"});
        config.segment_by = "session_id";
      }
    }
  }
  if (choose(2) == 1 && config.current_defaults) {
    TaskConfig& task = config.tasks.front();
    task.kind = choose(2) == 1 ? kRankKind : kRetrievalKind;
    task.metrics = {"default", "map", "ndcg:exponential_gain=true"};
    config.segment_by = {};
  }
  return config;
}

void Ingest(const uint8_t* data, size_t size) {
  const auto request = std::make_shared<v1::StreamBatchesRequest>();
  if (!request->mutable_batch()->ParseFromArray(data, static_cast<int>(size))) return;
  const Limits limits;
  Quota split_bytes(limits.split_batch_bytes);
  Batch batch(request->batch().sequence(), limits, split_bytes);
  batch.Add(DecodeBatch({request, &request->batch()}));
  if (request->batch().continued()) batch.Add(DecodeBatch({request, &request->batch()}));
  const std::shared_ptr<const RunSchema> schema = RunSchema::Create(ConfigFor(batch)).value();
  if (!schema->Check(batch).ok()) return;

  // What has passed the check must be fit for the log and for the engine.
  Record record{.entry = Entry{}};
  std::string payload;
  for (const std::string_view piece : StoreParts(batch, *record.entry)) payload += piece;
  const Entry entry = DecodeRecord(EncodeStored(record)).value().entry.value();
  const std::vector<BatchView> parts = ViewParts(entry, payload).value();
  static const std::unique_ptr<Engine> engine = CreateCpuEngine({.threads = 1});
  const std::unique_ptr<Window> window = OpenWindowOn(*engine, schema->plan()).value();
  for (const BatchView& part : PartsWithRows(parts)) Require(window->Append(part).ok());
  const Totals totals = window->Wait(Depth::kFull).value();
  Require(totals.rows == batch.rows());
  for (size_t task = 0; task < totals.tasks.size(); ++task) {
    for (const Selected& selected : schema->metrics(task)) {
      const Value value = selected.Evaluate(schema->plan(), totals, task);
      if (const double* auc = std::get_if<double>(&value); auc != nullptr && selected.name == "auc") {
        Require(*auc >= 0 && *auc <= 1);
      }
    }
  }
}

}  // namespace
}  // namespace recmeter::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  recmeter::server::Ingest(data, size);
  return 0;
}
