#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/core/daemons.h"
#include "client/core/writer_state.h"

namespace recmeter::client {

// A writer for each part of a run, behind the calls of one. Each call goes to them all, and gives the first's error.
class WriterParts {
 public:
  static absl::StatusOr<std::shared_ptr<WriterParts>> Create(const Daemons& daemons, const v1::RunInfo& run,
                                                             const WriterOptions& options);

  absl::Status Write(const Batch& batch, const ring::Target& target);
  absl::Status Flush();
  absl::Status Close(Ending ending);

  absl::StatusOr<uint64_t> BeginEvaluation(const std::string& name);
  absl::StatusOr<v1::Snapshot> FinishEvaluation(const ring::Target& target, int64_t submitted_rows,
                                                std::optional<int64_t> step, absl::Duration timeout);

  absl::StatusOr<std::string> Checkpoint();
  absl::StatusOr<Resumed> Resume(std::string_view text);

  // Those of the part that has accepted least.
  WriterCounts counts() const;
  uint64_t attempt() const { return writers_.front()->seat().attempt; }
  std::string run_id() const;

 private:
  absl::Status ForEach(const std::function<absl::Status(size_t part)>& call) const;
  Batch ColumnsOf(const Batch& batch, size_t part) const;

  v1::RunInfo run_;
  ring::Schema schema_;  // Of the whole.
  std::vector<std::shared_ptr<WriterState>> writers_;
};

}  // namespace recmeter::client
