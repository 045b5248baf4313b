#include "server/exporter/daemon_series.h"

#include <ctime>
#include <string>

#include "absl/strings/ascii.h"
#include "server/base/allocator.h"

namespace recmeter::server {
namespace {

constexpr Series kStreams{"recmeter_streams", "Writers' streams that are open."};
constexpr Series kBatches{"recmeter_received_batches_total", "Batches received, refused and repeated ones included."};
constexpr Series kRows{"recmeter_received_rows_total", "The rows of those batches."};
constexpr Series kBytes{"recmeter_received_bytes_total", "The size of those batches."};
constexpr Series kRefusedBatches{"recmeter_refused_batches_total", "Batches refused, by status code."};
constexpr Series kFailedCalls{"recmeter_failed_calls_total", "Calls and streams that ended in an error, by its code."};

constexpr Series kQueuedBatches{"recmeter_queued_batches", "Batches that wait for a worker."};
constexpr Series kQueuedBytes{"recmeter_queued_bytes", "The size of the batches that wait for a worker."};
constexpr Series kBusy{"recmeter_worker_busy_seconds_total", "Time that a worker has spent working."};
constexpr Series kReplay{"recmeter_replay_seconds", "A worker's time to copy and launch the batches of one turn."};
constexpr Series kPass{"recmeter_pass_seconds", "A worker's time to compute a snapshot for readers."};
constexpr Series kUsedMemory{"recmeter_engine_used_bytes", "Memory that the engines hold on a GPU or the host."};
constexpr Series kFreeMemory{"recmeter_engine_free_bytes", "Memory that new windows could use there."};

constexpr Series kLogBytes{"recmeter_disk_used_bytes", "The size of the logs and kept rows of all runs."};
constexpr Series kFreeDisk{"recmeter_disk_free_bytes", "Free space on the data folder's file system."};
constexpr Series kRecovery{"recmeter_recovery_seconds", "How long the start took to bring the runs back from disk."};

constexpr Series kBuild{"recmeter_build_info", "Always 1. The label gives the daemon's version."};
constexpr Series kStartTime{"process_start_time_seconds", "When the process started, since the Unix epoch."};
constexpr Series kCpuTime{"process_cpu_seconds_total", "User and system time of the process."};
constexpr Series kResident{"process_resident_memory_bytes", "Host memory that the process occupies."};

const std::chrono::system_clock::time_point kProcessStart = std::chrono::system_clock::now();

}  // namespace

void AddTrafficSeries(const DaemonCounters& counters, const ErrorCounts& unauthorized, Page& page) {
  page.Add(kStreams, {}, counters.open_streams.Get());
  page.Add(kBatches, {}, counters.received_batches.Get());
  page.Add(kRows, {}, counters.received_rows.Get());
  page.Add(kBytes, {}, counters.received_bytes.Get());
  // Zeros too, or rate() would miss each reason's first error.
  for (int number = static_cast<int>(absl::StatusCode::kUnknown); number < ErrorCounts::kCodes; ++number) {
    const auto code = static_cast<absl::StatusCode>(number);
    const Labels reason = {{"reason", absl::AsciiStrToLower(absl::StatusCodeToString(code))}};
    page.Add(kRefusedBatches, reason, counters.refused_batches.Get(code));
    page.Add(kFailedCalls, reason, counters.failed_calls.Get(code) + unauthorized.Get(code));
  }
}

void AddRuntimeSeries(const Registry& registry, const Sampler& sampler, Page& page) {
  int number = 0;
  for (const std::unique_ptr<Runtime>& runtime : registry.runtimes()) {
    const Labels labels = {DeviceLabel(runtime->device()), {"runtime", std::to_string(number++)}};
    const RuntimeCounters& counters = runtime->counters();
    page.Add(kQueuedBatches, labels, counters.queued_batches.Get());
    page.Add(kQueuedBytes, labels, counters.queued_bytes.Get());
    page.Add(kBusy, labels, Duration(counters.busy_ticks.Get()));
    page.AddHistogram(kReplay, labels, counters.replays);
    page.AddHistogram(kPass, labels, counters.passes);
  }
  for (const auto& [device, memory] : sampler.Memory()) {
    page.Add(kUsedMemory, {DeviceLabel(device)}, memory.used_bytes);
    page.Add(kFreeMemory, {DeviceLabel(device)}, memory.free_bytes);
  }
}

void AddDiskSeries(DataFolder& folder, const DaemonCounters& counters, Page& page) {
  page.Add(kLogBytes, {}, folder.log_bytes().load());
  if (const auto bytes = folder.files().FreeBytes(folder.options().data_dir); bytes.ok())
    page.Add(kFreeDisk, {}, *bytes);
  page.Add(kRecovery, {}, Duration(counters.recovery_ticks.Get()));
}

void AddProcessSeries(Page& page) {
  page.Add(kBuild, {{"version", RECMETER_VERSION}}, 1);
  page.Add(kStartTime, {}, kProcessStart.time_since_epoch());
  page.Add(kCpuTime, {}, static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  page.Add(kResident, {}, ResidentBytes());
}

}  // namespace recmeter::server
