// From the bytes of a run's segments, end to end, through recovery to a read and a rewind.

#include <cstdlib>
#include <future>

#include "metrics/cpu/cpu_engine.h"
#include "server/run/run.h"
#include "server/storage/format.h"
#include "tests/server/fake_files.h"
#include "tests/server/temporary_folder.h"

namespace recmeter::server {
namespace {

constexpr std::string_view kMagic = "RECMLOG\n";
constexpr size_t kSegmentHeaderBytes = 40;
constexpr size_t kRecordHeaderBytes = 24;

// Makes the checksums right as far as the lengths allow, so that a change reaches what lies behind them. Returns the
// fields of the first record.
std::string Repair(uint64_t segment, int64_t previous_bytes, std::string& bytes) {
  bytes.replace(0, kSegmentHeaderBytes, SegmentHeader(segment, previous_bytes));
  std::string first;
  for (size_t at = kSegmentHeaderBytes; at + kRecordHeaderBytes <= bytes.size();) {
    const std::string_view left = std::string_view(bytes).substr(at);
    const std::string_view fields = left.substr(kRecordHeaderBytes, GetLittleEndian(left.substr(0, 8)));
    const std::string_view payload =
        left.substr(kRecordHeaderBytes + fields.size(), GetLittleEndian(left.substr(8, 8)));
    if (first.empty()) first = fields;
    const std::string header = RecordHeader({segment, static_cast<int64_t>(at)}, fields, {&payload, 1});
    bytes.replace(at + 16, 8, header, 16, 8);
    at += kRecordHeaderBytes + fields.size() + payload.size();
  }
  return first;
}

template <typename T>
absl::StatusOr<T> Await(const std::function<void(const Reply<T>&)>& call) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<T>>>();
  call(Reply<T>([promise](absl::StatusOr<T> result) { promise->set_value(std::move(result)); }));
  return promise->get_future().get();
}

void Use(Run& run) {
  Await<Reading>([&](const auto& reply) { run.Read({}, reply); }).IgnoreError();
  const RunProgress now = run.snapshots().Now()->progress();
  for (const Checkpoint& checkpoint : now.checkpoints->kept) {
    Await<Rewound>([&](const auto& reply) {
      run.Rewind({now.attempt->number, now.run->id, checkpoint}, reply);
    }).IgnoreError();
  }
  Await<Reading>([&](const auto& reply) { run.Read({}, reply); }).IgnoreError();
  if (const absl::StatusOr<Reading> result = run.GetEvaluation({}); result.ok()) result->Values(0, Scope::kWindow);
}

struct Machine {
  TemporaryFolder temporary;
  FakeFiles files;
  std::unique_ptr<DataFolder> folder = DataFolder::Open({.data_dir = temporary.path(), .files = &files}).value();
  Limits limits;
  // No file may pass for a device fault.
  std::unique_ptr<Runtime> runtime =
      Runtime::Create(
          std::nullopt, [] { return CreateCpuEngine({.threads = 1}); }, [](const auto&) { std::abort(); })
          .value();
};

void Recover(std::string_view input) {
  if (input.size() < kSegmentHeaderBytes) return;
  std::map<uint64_t, std::string> segments;
  absl::StatusOr<Record> first = absl::UnknownError("");
  int64_t previous_bytes = 0;
  for (uint64_t segment = GetLittleEndian(input.substr(16, 2)); !input.empty(); ++segment) {
    std::string& bytes = segments[segment] = input.substr(0, input.find(kMagic, 1));
    input.remove_prefix(bytes.size());
    // Some are left as they are, for the checks of the framing.
    if (bytes.size() > kSegmentHeaderBytes && bytes[kSegmentHeaderBytes - 1] != '!') {
      const std::string fields = Repair(segment, previous_bytes, bytes);
      if (!first.ok()) first = DecodeRecord(fields);
    }
    previous_bytes = std::ssize(bytes);
  }
  if (!first.ok() || !first->border) return;
  const RunDescription& description = first->border->run;
  if (description.config.window_rows > 10'000 || description.config.tasks.size() > 4) return;

  static Machine machine;
  static RowShelf shelf(machine.limits, machine.folder.get(), [](const std::string& id) { return id; });
  const std::string folder = machine.folder->RunFolder(description.id);
  machine.files.MakeFolder(folder).IgnoreError();
  for (auto& segment : segments) {
    machine.files.Edit(SegmentPath(folder, segment.first), [&](std::string& bytes) { bytes = segment.second; });
  }
  // Without a mark no tail counts as torn.
  if (previous_bytes % 4 != 0) {
    const LogPosition synced{previous_bytes % 2 == 0 ? segments.begin()->first : segments.rbegin()->first};
    machine.files.Edit(folder + "/synced", [&](std::string& bytes) { bytes = EncodeSyncMark(synced); });
  }
  const CatalogueEntry entry{description.id, {.name = description.name}, EncodeStored(description)};
  const std::shared_ptr<Run> run =
      Run::Recover(entry, {*machine.runtime, machine.limits, shelf, machine.folder.get()}).value();
  Use(*run);
  run->Close(absl::CancelledError());
  for (const auto& file : machine.files.Contents()) machine.files.Remove(file.first).IgnoreError();
  machine.files.SyncFolder(folder).IgnoreError();
  machine.files.Remove(folder).IgnoreError();
}

}  // namespace
}  // namespace recmeter::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  recmeter::server::Recover({reinterpret_cast<const char*>(data), size});
  return 0;
}
