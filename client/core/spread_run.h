#pragma once

// A spread run and its parts. The configuration of the whole has every task, and of `spread` only the `parts`.
//
// A daemon renames a run only when a later start reaches it, so the parts of one run may have different names. What
// they share is their start and their tasks.

#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "recmeter/v1/run.pb.h"

namespace recmeter::client {

// The whole's configuration, with its tasks placed on so many daemons.
v1::RunConfig Placed(v1::RunConfig config, size_t daemons);
size_t PartCount(const v1::RunConfig& whole);
// What the daemon of that part is given. An only part is a run like any other.
v1::RunConfig PartOf(const v1::RunConfig& whole, size_t part);

// What one daemon of a list has of a run.
struct Sighting {
  std::string server;
  absl::StatusOr<v1::RunInfo> run;
};

// Greater for a later start. A run that has only been opened comes before all, and then one that may be a spill.
std::tuple<bool, bool, uint64_t> Lateness(const v1::RunInfo& run);

// Whether what two daemons have are parts of one spread run.
bool IsPartOf(const v1::RunInfo& run, const v1::RunInfo& latest);

// The latest start among them, with its `parts`. A run that is not spread has one. If several daemons have such runs,
// nothing says which is meant: FAILED_PRECONDITION.
absl::StatusOr<v1::RunInfo> JoinRun(std::span<const Sighting> sightings);

// The same for parts that are known to belong together. Each `run` that is set has its configuration, and one is set.
v1::RunInfo AssembleRun(std::vector<v1::RunPart> parts);

// An evaluation that has more parts than its run spills onto further daemons. There it is listed with whichever run has
// the name, and if none has, it makes one that looks like this.
inline bool MayBeSpill(const v1::RunInfo& run) { return run.config().spread().part() > 0 && run.rows() == 0; }

// Whether a latest evaluation of a listed run has done so.
bool HasSpilled(const v1::RunInfo& run);

// Whether a joined run has all its parts.
bool IsWhole(const v1::RunInfo& run);

bool HasPartOn(const v1::RunInfo& run, const std::string& server);

// Whether the part can be read.
inline bool IsThere(const v1::RunPart& part) { return part.has_run() && part.run().damage().empty(); }

// Daemons name their runs by themselves, so a spread run's id is its parts' with this between them.
inline constexpr const char* kBetweenRunIds = ",";

}  // namespace recmeter::client
