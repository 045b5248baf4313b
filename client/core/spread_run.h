#pragma once

// A spread run and its parts. The configuration of the whole has every task, and of `spread` only the `parts`.

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "recmeter/v1/run.pb.h"

namespace recmeter::client {

// The whole's configuration, with its tasks placed on so many daemons.
v1::RunConfig Placed(v1::RunConfig config, size_t daemons);
size_t PartCount(const v1::RunConfig& whole);
// What the daemon of that part is given. An only part is a run like any other.
v1::RunConfig PartOf(const v1::RunConfig& whole, size_t part);

// What one daemon of a list has under a name.
struct Sighting {
  std::string server;
  absl::StatusOr<v1::RunInfo> run;
};

// The latest start among them, with its `parts`. A run that is not spread has one. If several daemons have such runs,
// nothing says which is meant: FAILED_PRECONDITION.
absl::StatusOr<v1::RunInfo> JoinRun(std::span<const Sighting> sightings);

// The same for parts that are known to belong together. Each `run` that is set has its configuration, and one is set.
v1::RunInfo AssembleRun(std::vector<v1::RunPart> parts);

// An evaluation that has more parts than its run spills onto further daemons, where it makes runs that look like this.
inline bool MayBeSpill(const v1::RunInfo& run) { return run.config().spread().part() > 0 && run.rows() == 0; }

// Whether a latest evaluation of a listed run has done so.
bool HasSpilled(const v1::RunInfo& run);

// The sightings, from ListRuns, of what the latest evaluations of a joined run have spilled. If some of that is not
// among them, those of the daemons that gave no answer too.
std::vector<Sighting> SpillsOf(const v1::RunInfo& run, std::vector<Sighting> sightings);

// Appends to the `parts` of a joined run the daemons that its evaluations may have spilled onto.
void AddOtherDaemons(std::span<const Sighting> sightings, v1::RunInfo& run);

// Whether the part can be read.
inline bool IsThere(const v1::RunPart& part) { return part.has_run() && part.run().damage().empty(); }

// Daemons name their runs by themselves, so a spread run's id is its parts' with this between them.
inline constexpr const char* kBetweenRunIds = ",";

}  // namespace recmeter::client
