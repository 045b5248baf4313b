#pragma once

// The C++ client of recmeterd. Configurations and results are the messages of recmeter.v1.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "recmeter/v1/analysis.pb.h"
#include "recmeter/v1/explain.pb.h"
#include "recmeter/v1/run.pb.h"
#include "recmeter/v1/service.pb.h"
#include "recmeter/v1/snapshot.pb.h"
#include "recmeter/watcher.h"
#include "recmeter/writer.h"

namespace recmeter::client {

class Daemons;

struct ConnectionOptions {
  // The defaults, with whichever of RECMETER_SERVER, RECMETER_TOKEN, RECMETER_TOKEN_FILE, RECMETER_TLS,
  // RECMETER_TLS_CA, RECMETER_TLS_CERT and RECMETER_TLS_KEY are set.
  static ConnectionOptions FromEnvironment();

  // HOST:PORT or unix:PATH. With commas between several, a run's tasks are spread over those daemons.
  std::string address = "127.0.0.1:50551";
  // How long a call waits for its answer, and a writer for its next acknowledgement.
  absl::Duration timeout = absl::Seconds(60);

  // The bearer token or, if that is empty, a file that holds it alone.
  std::string token;
  std::string token_file;

  // Any of the three PEM files turns TLS on too.
  bool tls = false;
  // Who may have signed the daemon's certificate. Empty means the system's roots.
  std::string tls_ca_file;
  // For a daemon that asks for a client certificate.
  std::string tls_cert_file;
  std::string tls_key_file;
};

// Holds a read back until every rank has reached `step` or closed. After `timeout` it goes ahead, marked incomplete.
struct StepWait {
  int64_t step = 0;
  absl::Duration timeout = absl::Seconds(30);
  uint64_t attempt = 0;  // 0 means the current one.
  int64_t updates = 1;   // How many batches each rank writes under that step.
};

struct ReadOptions {
  // Such as "ne" or "window.auc". Empty means all of the run's.
  std::vector<std::string> metrics;
  // A cached snapshot of at most this age will do. Zero covers every batch acknowledged before the call.
  absl::Duration max_age = absl::ZeroDuration();
  std::optional<StepWait> wait;
  // Reads this run, even if another has taken its name since.
  std::string run_id;
};

// Picks the runs that match every field given. ListRunsRequest says more.
struct RunQuery {
  std::string pattern;  // Such as "sweep-*".
  std::vector<v1::Tag> tags;
  std::vector<std::string> values;  // For each run's `values`, such as "auc", "valid.auc" or "lr".
};

struct WatchOptions {
  std::vector<std::string> metrics;  // As in ReadOptions.
  absl::Duration interval = absl::Seconds(1);
  // For a rank that watches its own job. If that has more than 32, its snapshots list this one alone.
  std::optional<uint32_t> rank;
};

// Picks the most recently sealed evaluation that matches every field given.
struct EvaluationQuery {
  std::string name;
  std::optional<uint64_t> attempt;
  std::optional<uint64_t> ordinal;
};

struct EvaluationsQuery {
  std::string name;                  // Empty means every name.
  std::vector<std::string> metrics;  // As in ReadOptions.
  bool latest = false;               // Only the latest of each name.
};

// Picks the points that match every field given. Bounds are inclusive.
struct HistoryQuery {
  std::vector<std::string> metrics;  // As in ReadOptions, or such as "interval.ne".
  std::optional<int64_t> min_step;
  std::optional<int64_t> max_step;
  std::optional<absl::Time> min_time;
  std::optional<absl::Time> max_time;
  // Thins the answer evenly to this many, keeping the newest. 0 means all.
  uint32_t max_points = 0;
  // Also gives each interval by rank and by slice.
  bool parts = false;
};

struct CurvesQuery {
  // May be empty if the run has one task.
  std::string task;
  // At most 10,000. Equal scores share a bucket, so there may be fewer.
  uint32_t buckets = 100;
  // Reads this evaluation instead of the window.
  std::optional<EvaluationQuery> evaluation;
};

// Safe to use from many threads. Copies share one connection, which its writers and watchers keep alive.
//
// A daemon that cannot be reached is UNAVAILABLE, one that does not answer in time DEADLINE_EXCEEDED, and an unknown
// run NOT_FOUND. A missing or unknown token is UNAUTHENTICATED, and a change with a read-only one PERMISSION_DENIED.
class Client {
 public:
  // Reads the options' files, and connects on first use.
  static absl::StatusOr<Client> Create(const ConnectionOptions& options);

  // OK only if the daemon's standard health service says SERVING. Any other answer is FAILED_PRECONDITION.
  absl::Status CheckHealth() const;

  // The metrics that a task can select.
  absl::StatusOr<std::vector<v1::MetricInfo>> ListMetrics() const;

  // Creates the run, or returns it if it exists with this configuration. If it has another, the answer has `conflict`
  // set, and serves only for opening the ranks of a new start.
  absl::StatusOr<v1::RunInfo> OpenRun(std::string_view run, const v1::RunConfig& config) const;
  // By name. It loads no idle run.
  absl::StatusOr<std::vector<v1::RunInfo>> ListRuns(const RunQuery& query = {}) const;
  absl::StatusOr<v1::RunInfo> DescribeRun(std::string_view run) const;
  // Empties the window, the lifetime values and the counts.
  absl::Status ResetRun(std::string_view run) const;
  // With an id, it deletes that run or none, even if another has taken its name.
  absl::Status DeleteRun(std::string_view run, const std::string& run_id = "") const;

  absl::StatusOr<v1::Snapshot> GetSnapshot(std::string_view run, const ReadOptions& options = {}) const;
  absl::StatusOr<v1::Snapshot> GetEvaluation(std::string_view run, const EvaluationQuery& query) const;
  // The results of the sealed evaluations, oldest first, without their ranks and slices.
  absl::StatusOr<std::vector<v1::Snapshot>> ListEvaluations(std::string_view run,
                                                            const EvaluationsQuery& query = {}) const;
  // The points, oldest first, and each task's spikes. It fetches every page.
  absl::StatusOr<v1::GetHistoryResponse> GetHistoryAndSpikes(std::string_view run,
                                                             const HistoryQuery& query = {}) const;
  // The points alone.
  absl::StatusOr<std::vector<v1::HistoryPoint>> GetHistory(std::string_view run, const HistoryQuery& query = {}) const;
  // The daemon's objections, an unknown run among them, come from the watcher's first Next. It takes one
  // daemon only; poll GetSnapshot for a spread run.
  absl::StatusOr<Watcher> Watch(std::string_view run, const WatchOptions& options = {}) const;

  // How NE and calibration changed between two ranges of steps, and which ranks and slices did it.
  absl::StatusOr<v1::ExplainChangeResponse> Explain(const v1::ExplainChangeRequest& request) const;

  // These are for tasks of kind probability, logit or score. Differences are B less A.
  absl::StatusOr<v1::GetCurvesResponse> GetCurves(std::string_view run, const CurvesQuery& query = {}) const;
  absl::StatusOr<v1::CompareTasksResponse> CompareTasks(
      std::string_view run, std::string_view task_a, std::string_view task_b,
      const std::optional<EvaluationQuery>& evaluation = std::nullopt) const;
  // Joins two evaluations by example id. The daemon may take `wait` longer than the connection's timeout.
  absl::StatusOr<v1::CompareEvaluationsResponse> CompareEvaluations(const v1::CompareEvaluationsRequest& request,
                                                                    absl::Duration wait = absl::Minutes(10)) const;

  // Without a membership, joins the run that OpenRun or DescribeRun returned, and no later one of the same name. With
  // one, takes its name and configuration for a start.
  absl::StatusOr<Writer> OpenWriter(const v1::RunInfo& run, const WriterOptions& options = {}) const;

  // For the core's own programs. Others call Create.
  explicit Client(std::shared_ptr<const Daemons> connection);

 private:
  std::shared_ptr<const Daemons> connection_;
};

}  // namespace recmeter::client
