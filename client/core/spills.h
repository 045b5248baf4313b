#pragma once

// Finds the parts of a run's evaluations that are listed with other runs of its family.

#include <set>
#include <span>
#include <vector>

#include "client/core/spread_merge.h"
#include "client/core/spread_request.h"
#include "client/core/spread_run.h"

namespace recmeter::client {

// A run of one daemon with the evaluations that it lists, or why the daemon has not told them.
struct Host : Sighting {
  google::protobuf::RepeatedPtrField<v1::Snapshot> evaluations;
};

// These two are for the errands of GetEvaluation and ListEvaluations. The first `own_parts` say which evaluations are
// the run's. Returns those of them that lack tasks.
std::set<Identity> LackingEvaluations(size_t own_parts, std::span<const Errand> errands);

// Adds a part to `run`, and an errand, for each host that has some of `lacking` or may have. The errand of one that is
// a part already is changed.
void AimAtSpills(const std::set<Identity>& lacking, std::span<const Host> hosts, v1::RunInfo& run,
                 std::vector<Errand>& errands);

// What must be deleted with a joined run, whose first part is among the `hosts` of its family. A host that others need
// stays, and only the run's own evaluations go from it. If some are not found, the daemons that gave no answer are
// added. It fails if a part of the run itself has, or may have, an evaluation of another run, which would go with it.
absl::StatusOr<std::vector<Sighting>> SpillsOf(const v1::RunInfo& run, std::span<const Host> hosts);

}  // namespace recmeter::client
