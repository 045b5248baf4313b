#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/families/selection.h"
#include "server/model/batch.h"
#include "server/model/config.h"

namespace recmeter::server {

// The name by which a reader asks for the slices.
inline constexpr std::string_view kSlicesName = "slices";

// What follows from a configuration: which batches fit, what the engine computes and what readers get. Immutable.
class RunSchema {
 public:
  // `config` is complete. Unless it says that there are grouping keys, grouped metrics are left out.
  static absl::StatusOr<std::shared_ptr<const RunSchema>> Create(RunConfig config);

  const RunConfig& config() const { return config_; }
  const Plan& plan() const { return plan_; }
  const std::vector<Selected>& metrics(size_t task) const { return metrics_[task]; }
  // In the order of the plan's.
  const std::vector<SliceColumn>& slice_columns() const { return slice_columns_; }

  // Whether any of those has the input.
  bool IsSlicedBy(const std::string& input) const;

  // Every reason to refuse `batch` that does not depend on what came before it.
  absl::Status Check(const Batch& batch) const;

  // The depth that a reader of `wanted` needs, whichever way the keys are yet decided. INVALID_ARGUMENT for a name that
  // no task has.
  absl::StatusOr<Depth> DepthFor(std::span<const std::string> wanted) const;

  // The task of that name, or the only one if the name is empty. It must be of a kind that has an AUC.
  absl::StatusOr<uint32_t> FindRankedTask(const std::string& name) const;

 private:
  absl::Status CheckKeys(const BatchView& part) const;

  RunConfig config_;
  Plan plan_;
  std::vector<SliceColumn> slice_columns_;
  std::vector<std::string> task_names_;
  std::vector<std::vector<Selected>> metrics_;
  std::vector<Selected> readable_;  // What any task has or may come to have, once each.
};

}  // namespace recmeter::server
